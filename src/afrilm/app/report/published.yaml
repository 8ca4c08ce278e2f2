# Published test scores, for the report. `test_id` is the fingerprint of the test text, as in results.json.
- dataset: masakhaner/amh
  test_id: 417f5f2445a022a61cc06ee0b620423d1a40937ef1d46439281ed8645442e97a
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 52.89, mBERT: 0.0, XLM-R base: 70.96, AfriBERTa small: 67.9, AfriBERTa large: 73.82}
- dataset: masakhaner/hau
  test_id: 86d3b6b6c4e4c2f1d098e8b1131f525874cfdf4abb6ab4dfe6c598322a7dadbc
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 83.7, mBERT: 87.34, XLM-R base: 89.44, AfriBERTa small: 89.01, AfriBERTa large: 90.17}
- dataset: masakhaner/ibo
  test_id: b40b62fef7d6be6d2bee680237c0212713f25630d1295a140c09938a0d6edde5
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 78.48, mBERT: 85.11, XLM-R base: 84.51, AfriBERTa small: 86.63, AfriBERTa large: 87.38}
- dataset: masakhaner/kin
  test_id: 197ad6db109abf8588f95b8cbddc65530d97af243d4d5206435eacf93224ce73
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 64.61, mBERT: 70.98, XLM-R base: 73.93, AfriBERTa small: 69.91, AfriBERTa large: 73.78}
- dataset: masakhaner/lug
  test_id: de2977fd0a1699e92b0d9a2739c6080751bf3a197ed240a4ac1d4052eadfdb5a
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 74.31, mBERT: 80.56, XLM-R base: 80.71, AfriBERTa small: 76.44, AfriBERTa large: 78.85}
- dataset: masakhaner/luo
  test_id: c386ab4986439134fd6bc59a7759038fa388e2563f7af5d6a079ee50d988bdfd
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 66.42, mBERT: 72.65, XLM-R base: 75.14, AfriBERTa small: 67.31, AfriBERTa large: 70.23}
- dataset: masakhaner/pcm
  test_id: 50a94edf9ac2610ba10a599f7d50a8c5ce3a6e2f7e897588f1d09d36527fe766
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 66.43, mBERT: 87.78, XLM-R base: 87.39, AfriBERTa small: 82.92, AfriBERTa large: 85.7}
- dataset: masakhaner/swa
  test_id: 88e7f2bcdff7609569578b1f32a7d0d9aee3ca926a13d69459fd66e345cdba46
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 79.26, mBERT: 86.37, XLM-R base: 87.55, AfriBERTa small: 85.68, AfriBERTa large: 87.96}
- dataset: masakhaner/wol
  test_id: 002539319bf1c68babfec49561e213aebb7894081730af00d30ada16dd39f2d0
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 60.43, mBERT: 66.1, XLM-R base: 64.38, AfriBERTa small: 60.1, AfriBERTa large: 61.81}
- dataset: masakhaner/yor
  test_id: a68184c47203e4573435c65773e1b924735daf888238463d05af3f12d65bab91
  source: Ogueji (2022)
  scores:
    ner f1: {CNN-BiLSTM-CRF: 67.07, mBERT: 78.64, XLM-R base: 77.58, AfriBERTa small: 76.08, AfriBERTa large: 81.32}
- dataset: topics/hau
  test_id: a9b376e8e3df177b56afeca501ee7b408daff6dee7882bcae4a00c7ebacf75c3
  source: Ogueji (2022)
  scores:
    classify f1: {mBERT: 83.03, XLM-R base: 85.62, AfriBERTa large: 90.86}
- dataset: topics/yor
  test_id: 17a4e0ca313e508d1fb7eaa166591d3acd81e3b6ce45810b427666d5558cbb42
  source: Ogueji (2022)
  scores:
    classify f1: {mBERT: 71.61, XLM-R base: 71.07, AfriBERTa large: 83.22}
- dataset: afribooms
  test_id: 042bccb42c0b3eb954c726cbe1bcf73fd4cc250a708e03d3f78c065b405e4606
  source: Trankit's documentation, and UDPipe 2's results for UD 2.17
  scores:
    pos accuracy: {Stanza: 97.56, UDPipe 2: 98.73, Trankit large: 98.87}
    parse uas: {Stanza: 87.51, UDPipe 2: 90.76, Trankit large: 91.61}
    parse las: {Stanza: 84.45, UDPipe 2: 87.76, Trankit large: 89.35}
