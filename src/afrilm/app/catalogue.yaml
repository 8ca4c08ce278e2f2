# What `afrilm fetch` downloads. `files` has each local path with its SHA-256; `folders` and `names` have the host's
# names, where they differ.
masakhaner:
  credit: MasakhaNER (Adelani et al., 2021), ten languages
  licence: CC BY-NC 4.0
  url: https://raw.githubusercontent.com/masakhane-io/masakhane-ner/ba5843cd08aa491d5f96a5e809e71eb9ec461391/data
  files:
    amh/dev.txt: f7561345b55d41ccf472c1306e0a0a8f8bc3d46ac535f5dee3d1da3f1a0bb816
    amh/test.txt: 3968ef19c31c480859364f927ac6370ae5c33c9557437e87c0b6f7801df461b6
    amh/train.txt: 44d6e06d6bedd2b902578ae658fc3ad6548b8876166a821893d081393a92afe4
    hau/dev.txt: a4695528b190c629f417e66feda127650611ee8d0f0d0ce14dee8f1506da0f7f
    hau/test.txt: 1f636716cb1633490bc475951721d81a637b033045123f3ee84fee2a1ea06c70
    hau/train.txt: f09523f77aacc7d89e935ce8fdd0d7d6afb7ba06e4a6040a431f295b0b937939
    ibo/dev.txt: 059e81794392a659efd65218ae988ff4ae680cd5beceae84caa5a8658767e8ee
    ibo/test.txt: ecfc765813ac82b5807e3cf00e26020ec971e5ebd93c71e172c7f48df427d818
    ibo/train.txt: 9731a5268749b43c5f1c7ac1f420aa7b856cbe2a0002b14dd1d2f809257612bb
    kin/dev.txt: 2adff8ef6a84927a9ebf68760feaffba8ff4d220fde89d6da88e084287c6cae9
    kin/test.txt: d49c012b50ef2e1e5f6e424f4348d18ebc171298dd0eb34ec5a000a353f3d98f
    kin/train.txt: 46960b853d33b08759ec04dea5ba390ac196573b9fb868556aa3ed9ecd613d5a
    lug/dev.txt: 654a457c9c7aaba690a6cab0a72390605288fd46668e3c17fa5f84596bbc740c
    lug/test.txt: 6b8b327cecc61d7228be95331e6bf3bbdeea84a3d023172359f0aa1c89b52ecc
    lug/train.txt: 5884e3c4be037b37dec9c1d60125638dad3510c81f903402d9c31f023deaf7fa
    luo/dev.txt: 37a270c722d1c5462907222bf3ff1cf2453075490f00867a4c8d90838080416a
    luo/test.txt: 9342c9a99a17b08daee32fe9ed414ab1e4810db886ba4e8b1c9f5522438479df
    luo/train.txt: a676dba1a88bfbf352150145855252f7c47c271c37da8c2d09fb3560e899fcd9
    pcm/dev.txt: 34e2dc4868718fbb3646f2d65d3e7802866d4c17bde005ff28bfc3960de2f0bc
    pcm/test.txt: de0dc15f4f74adff9486d03897354ef30ded9bedb73e058a96e3d1bd0a0c85fc
    pcm/train.txt: 7fbb8bc4f0b456e6283624d05a1bfd0e331c580ebf9564815d6f5b7453588272
    swa/dev.txt: ee742c38cba9139f1a147baffe7d294d6e38599c67a66ec896500ac2666f53d3
    swa/test.txt: f91b97def896572dfaaf6db247a01cc1a8b7bd2ce537c19956ec0a0a1ac5913c
    swa/train.txt: 3fbefb76d97a652a29c6f856946af60e31a92ad82927bb748092c5be1b96cb08
    wol/dev.txt: 48517a2ad733938805be4bdd285518bed75f14d62068abed74c7eece550e9630
    wol/test.txt: 4791d2b105f1022c6b9180b7d96d10d4daa864d7f7087f1822b55ddbdd22b931
    wol/train.txt: 160b946c5944313135cd0893030f9f2e5f305e1195e763124bfffd30eac787e8
    yor/dev.txt: 6fd8ba4c586606a08669ca56954185092f419ddf9c2c4d950815a1cb03af3832
    yor/test.txt: fbace84a8b7cc0c4078f1600a2408b06b3d182977bb64d55318590cba56c2058
    yor/train.txt: 8baf42a3231ab6f10ce7ed5ed434a5a5447634d1cdf979ac932b2496e3566784
masakhaner2:
  credit: MasakhaNER 2.0 (Adelani et al., 2022), Xhosa and Yoruba
  licence: CC BY-NC 4.0
  url: https://raw.githubusercontent.com/masakhane-io/masakhane-ner/ba5843cd08aa491d5f96a5e809e71eb9ec461391/MasakhaNER2.0/data
  files:
    xho/dev.txt: a24a97ef218c724330ea902fb14f764231ff9900812da90ca359b09ada28b982
    xho/test.txt: b260ab77df44f95c6cba622c6d553febf68fae1fca2a3930eed65b6f229cf2eb
    xho/train.txt: 700e5abdbe655967098887d2d7d798dee8cc76b9450b06bcb20a893f77e5e256
    yor/dev.txt: 7b14a2a6abede574ab0abcbb59f06ba6fbf20629fa86dc660f9fec9a6dfa9441
    yor/test.txt: 08a4b4cffa1ac1d80217cb371f6bacd13deaeed6c0fa43af5e69f13c42bc6ccd
    yor/train.txt: 0be68a94d2433677d08c9895f29cd246dff5c199f0e80face6db69f8fccbc94d
topics:
  credit: Hausa and Yoruba news topics (Hedderich et al., 2020)
  licence: none is recorded here; see the terms at its source, github.com/uds-lsv/transfer-distant-transformer-african
  url: https://raw.githubusercontent.com/uds-lsv/transfer-distant-transformer-african/a46ec8e90334c0fb8ee16a690af1aabf927be902/data
  folders:
    hau: hausa_newsclass
    yor: yoruba_newsclass
  files:
    hau/dev.tsv: ca5629d297dec8c6f7878180ba2aa0a5852bafb57acc6b3ea4dc43cf600446e7
    hau/test.tsv: a174e3071e4d1e4713fb73aa93de583909d3bf5231abd0d09ab6ae4087a8f79b
    hau/train_clean.tsv: 662bf8849d34f4163032afede21c2f2d103a956a6d6d6925b7a8b2577f8e5c62
    yor/dev.tsv: 2d4fe2cd7a0845b52d3e0ee2b6f272b0918df477d64aa301b7adca03cbb20a8d
    yor/test.tsv: 9934b609f76d850d2468fcb9e0421dcb9a33f59a78cea33bc67e5510dc034e0f
    yor/train_clean.tsv: 6ea72acbd8bd7712e2ce566642ed67410e92166209c86c984f8fc6700e3a2aee
masakhanews:
  credit: MasakhaNEWS (Adelani et al., 2023), Xhosa
  licence: none is recorded here; see the terms at its source, github.com/masakhane-io/masakhane-news
  url: https://raw.githubusercontent.com/masakhane-io/masakhane-news/819be052e79e0a600e0ed4a7356594681cb5c4f3/data
  files:
    xho/dev.tsv: d0f20df11816eb0281493548819ef2cdf126b0e10c78d0a23d16a1e97c250aa7
    xho/test.tsv: 5687dc04056e19403253e28ee52b921351c5cb0257aec21de0a23cb4f9f0ee9a
    xho/train.tsv: 2b01638bee3dca87557ffcbc7507dc1a2bec67e9e2b6426b1e7c87758dccf5f2
masakhapos:
  credit: MasakhaPOS, Kinyarwanda
  licence: CC BY-NC 4.0
  url: https://raw.githubusercontent.com/masakhane-io/masakhane-pos/a42273eb27d37f3dedfc3914bfccb88199e10454/data
  files:
    kin/dev.txt: 7aa913fbae578a4825e17fd160d2e15c3add9c89fa5f86a2af7495fef96bc075
    kin/test.txt: 177933da961355c8f044d4e1bcc29001137a26b6a718d0be5f2036ea07aaedea
    kin/train.txt: 4e7817f9bea2b73ee458688f3c7bd8a9f0a6e29dd3c4e718ee6cdf0d016d4a11
afribooms:
  credit: UD Afrikaans-AfriBooms (Augustinus et al., 2016)
  licence: CC BY-SA 4.0
  url: https://raw.githubusercontent.com/UniversalDependencies/UD_Afrikaans-AfriBooms/a6dd726120c8bf1a0f8fb40f6a9ca15e880a192a
  files:
    af_afribooms-ud-dev.conllu: 9be338cd501863631e03c123be2399e32b3d845d91347e5d6aa10c76254fbb49
    af_afribooms-ud-test.conllu: e41f9111795ea733f91a93787e76a3191a088c213375c50f8ec6a9597a94e967
    af_afribooms-ud-train.conllu: 5dfd07a87750b4b535eca5a4b4254352d2d40fbdd3fc1a9d332e62cec0f0c05f
nchlt-ner:
  credit: the NCHLT Afrikaans named-entity corpus
  licence: CC BY 2.5, by its Hugging Face card
  url: https://raw.githubusercontent.com/deanhoperobertson/Afrikaans-Named-Entity-Recognition/1e3a9137c42fabdc825d96644e5459c657cb41a1/Data
  names:
    afr.txt: Train.txt
  files:
    afr.txt: 315b331e61018ea89afd4ad4f49958ebc2e988655d47e321893d7c74f66bf3f2
afriberta-corpus:
  credit: the AfriBERTa corpus (Ogueji, 2022), 0.94 GB of text. It has no pinned version and no checksums
  licence: none is recorded here; see the terms at its source, huggingface.co/datasets/castorini/afriberta-corpus
  url: https://huggingface.co/datasets/castorini/afriberta-corpus/resolve/main
  folders:
    amh: amharic
    hau: hausa
    ibo: igbo
    orm: afaanoromoo
    pcm: pidgin
    som: somali
    swa: swahili
    tir: tigrinya
    yor: yoruba
  files:
    amh/train.zip: null
    gahuza/train.zip: null
    hau/train.zip: null
    ibo/train.zip: null
    orm/train.zip: null
    pcm/train.zip: null
    som/train.zip: null
    swa/train.zip: null
    tir/train.zip: null
    yor/train.zip: null
