# Model-written, and only for trying the pipeline. A sentence takes one entry from each list, in order.
amh:
  - [ዛሬ ጠዋት, ትናንት ማታ, ባለፈው ሳምንት, በዚህ ዓመት, ሰኞ ዕለት]
  - [አበበ, መምህሩ, ገበሬው, ሐኪሙ, ነጋዴው, ተማሪው]
  - [በአዲስ አበባ, በጎንደር ከተማ, በገበያ ውስጥ, በትምህርት ቤት, በባሕር ዳር]
  - [አዲስ መጽሐፍ አነበበ።, ትኩስ ቡና ጠጣ።, ረጅም ደብዳቤ ጻፈ።, ብዙ እህል ገዛ።, ጓደኛውን አገኘ።, ጥሩ ዜና ሰማ።]
hau:
  - [Da safiyar yau, Jiya da yamma, A makon jiya, A wannan shekara, Ranar Litinin]
  - [Musa, malamin makaranta, wani manomi, babban likita, ɗan kasuwa, ƙaramin yaro]
  - [ya karanta sabon littafi, ya sha ruwan sanyi, ya rubuta wasiƙa, ya sayi hatsi da yawa, ya gamu da abokinsa, ya ji labari mai daɗi]
  - [a birnin Kano., a cikin kasuwa., a ƙauyensu., a garin Zariya., a bakin kogi.]
swa:
  - [Leo asubuhi, Jana jioni, Wiki iliyopita, Mwaka huu, Siku ya Jumatatu]
  - [Amina, mwalimu wetu, mkulima mmoja, daktari mkuu, mfanyabiashara, mtoto mdogo]
  - [alisoma kitabu kipya, alikunywa chai ya moto, aliandika barua ndefu, alinunua mahindi mengi, alikutana na rafiki yake, alisikia habari njema]
  - [mjini Mombasa., katika soko kuu., kijijini kwao., huko Dodoma., kando ya mto.]
yor:
  - [Ní òwúrọ̀ yìí, Ní ìrọ̀lẹ́ àná, Ní ọ̀sẹ̀ tó kọjá, Ní ọdún yìí, Ní ọjọ́ Ajé]
  - [Adébáyọ̀, olùkọ́ wa, àgbẹ̀ kan, dókítà àgbà, oníṣòwò náà, ọmọ kékeré]
  - [ka ìwé tuntun, mu omi tútù, kọ lẹ́tà gígùn, ra àgbàdo púpọ̀, pàdé ọ̀rẹ́ rẹ̀, gbọ́ ìròyìn ayọ̀]
  - [ní ìlú Èkó., nínú ọjà ńlá., ní abúlé wọn., ní Ìbàdàn., lẹ́bàá odò.]
