# Model-labelled, and only for trying the pipeline: the tags of words in the Swahili sentences. The others are O.
Amina: B-PER
Mombasa: B-LOC
Dodoma: B-LOC
Leo: B-DATE
Jana: B-DATE
Wiki: B-DATE
Mwaka: B-DATE
asubuhi: I-DATE
jioni: I-DATE
iliyopita: I-DATE
huu: I-DATE
Jumatatu: B-DATE
