"""Words that show whether a full stop ends a sentence, beyond Moses's lists of abbreviations."""

# Titles that text in any language borrows along with names.
TITLES = "Dr Dra Prof prof Mr Mrs Ms Mme Mlle St Ste Mt Sr Sra Jr Sgt Capt vs"
# In any language and any casing, these are abbreviations when a number follows.
BEFORE_NUMBERS = "abs approx art ca cap ch chap cf eq fig kap kl nr núm pp sect str tab tel vol"
# These abbreviations often end a sentence too.
MAY_END = "etc usw usf osv atd itd jne stb Inc Ltd Co Corp Bros Jr"

ABBREVIATIONS = {
    "bg": "г гр ул проф акад св т напр вж стр чл ал",
    "ca": "sr sra dr dra",
    "cs": "Sv sv kpt plk npor Ing Mgr Bc",
    "da": "bl.a ca dvs ekskl evt f.eks hhv hr iflg inkl jf kr mht pga Skt",
    "de": "Abb Abs Anm Bd bspw Dipl Fr Hr Hl inkl Ing Jh Kap med Mag sog Str Tel zzgl",
    "en": "approx cf Co Dept Det Fr Ft Inc Ltd Sept",
    "es": "Avda Dña EE Excma Ing Mons sr sra dr",
    "fr": "Me Mgr Pr",
    "hi": "डॉ प्रो मि श्री सं रु",
    "hr": "dr gđa npr tzv sv br mr",
    "it": "avv dr ing n sig sen",
    "ka": "მაგ პროფ იხ წმ ძვ ახ დაახლ მლნ მლრდ სთ",
    "nl": "Dhr dhr Mevr mevr",
    "no": "bl.a ca dvs ekskl evt f.eks hhv ifm iht inkl jf kr mht pga",
    "ru": "Св св англ",
    "sk": "Sv sv",
    "sr": "dr npr tzv sv br др нпр тзв св бр проф",
    "tr": "Av Doç Sn Yrd bkz örn",
    "uk": "ім вул проф акад св напр див обл англ м с ст",
}

# Languages that write ordinal numbers with a full stop, each with words that often start a sentence. They are no
# nouns or names, so their capital after "120." shows a new sentence, whereas that of "120. Geburtstag" does not.
_SERBO_CROATIAN = (
    "A Ako Ali Da Dok I Iako Ipak Iz Ja Kada Kako Mi Međutim Na Nakon Ne Nije Od On Ona Onda Oni Ova Ovaj Ovo Po "
    "Prema Sada Sve Tada Tako To U Za Zatim Zato "
    "А Ако Али Да Док И Ипак Из Ја Када Како Ми Међутим На Након Не Није Од Он Она Онда Они Ово По Сада То У За Затим"
)
_DANO_NORWEGIAN = (
    "Alle At Da De Dem Den Denne Der Derefter Deretter Derfor Det Dette Disse Du Efter Eg Ein En Et Etter For Fra Han "
    "Her Ho Hun Hva Hvad Hvis Hvor I Ifølge Jeg Man Med Men Nu Nå Når Og Om På Selv Siden Som Så Til Ved Vi"
)
ORDINAL_LANGUAGES = {
    "de": "Aber Alle Allerdings Als Also Am An Auch Auf Aus Außerdem Bei Beide Beim Bereits Bis Bitte Da Dabei Dafür "
    "Daher Damals Damit Danach Dann Darauf Das Dass Davon Dazu Dem Den Denn Dennoch Der Des Deshalb Die Dies Diese "
    "Diesen Dieser Dieses Doch Dort Du Durch Ein Eine Einem Einen Einer Einige Er Erst Es Für Gestern Heute Hier Ich "
    "Ihr Ihre Im In Insgesamt Jetzt Kein Keine Laut Man Mehr Mein Meine Mit Nach Nicht Niemand Noch Nun Nur Ob Obwohl "
    "Oder Schon Sein Seine Seit Seitdem Sie So Später Trotz Trotzdem Um Und Unser Unsere Unter Viele Vom Von Vor Warum "
    "Was Wegen Weil Wenn Wer Wie Wir Wo Während Zu Zudem Zum Zur Zuvor Zwar Über",
    "cs": "A Ale Ani Až Byl Byla Bylo Co Do Dnes Jak Je Jeho Její Jsou Já K Když My Na Nyní O Od On Ona Pak Po Podle "
    "Potom Poté Pro Proto Při S Ta Tak Také Tato Ten Tento Teď To Toto U V Ve Z Za Ze",
    "sk": "A Aj Ak Ako Ale Bol Bola Bolo Do Dnes Ja Je Jeho Jej K Keď My Na O Od On Ona Po Podľa Potom Pre Preto Pri S "
    "Tak Ten Tento Teraz To Toto Tá Táto V Vo Z Za Zo Čo",
    "pl": "A Ale Był Była Było Co Czy Dla Do Gdy I Ja Jak Jednak Jego Jej Jest Jeśli Na Nie O Od On Ona Oni Po Potem "
    "Przez Ta Tak Ten Teraz To W We Według Wtedy Z Za Ze",
    "sl": "A Ampak Da In Iz Je Kaj Ko Med Na Nato Ne Od On Ona Po Potem Pri Ta Tako To Toda Tudi V Vendar Z Za Zato Če",
    "hu": "A Aki Akkor Amikor Az Azonban Azt Aztán Bár Csak De Egy Ekkor Ez Ezek Ezt Ezután Ezért Ha Itt Ma Mi Minden "
    "Most Már Még Nem Ott Én És Így Ő Ők",
    "fi": "Ei Hän Hänen He Ja Jos Kaikki Kun Lisäksi Me Minä Mutta Myös Ne Nyt Se Sen Siksi Silloin Sitten Tämä",
    "et": "Aga Ei Ja Ka Kui Kuid Kõik Ma Me Meie Nad Need Nüüd Pärast Seal See Seejärel Selle Siis Ta Tema",
    "lv": "Ar Arī Bet Es Ja Kad Lai Mēs No Par Pēc Tad Tagad Tas Tomēr Tā Un Viņa Viņi Viņš Šis Šī",
    "is": "Ef Eftir En Hann Hún Og Við Á Ég Í Það Þau Þegar Þeir Þetta Þá Þær",
    "fo": "Eg Eftir Hann Hetta Hon Men Og Tað Tey Tá Vit Á Í",
    "tr": "Ama Ancak Ardından Ayrıca Ben Bir Biz Bu Bunu Bunun Daha Eğer Fakat Her Ne O Onlar Onun "
    "Sonra Ve Çünkü Şimdi",
    "eu": "Baina Bere Beraz Eta Ez Gaur Gero Hala Hau Hori Ni Orain",
    "lb": "Am An Awer Dann Dat De Den Déi Ech En Eng Et Hien Mee Mir Si",
    **dict.fromkeys(["da", "nb", "nn", "no"], _DANO_NORWEGIAN),
    **dict.fromkeys(["bs", "cnr", "hr", "sh", "sr"], _SERBO_CROATIAN),
    **dict.fromkeys(["dsb", "gsw", "hsb", "kl", "nds", "rm", "se"], ""),
}
SENTENCE_STARTERS = {
    **ORDINAL_LANGUAGES,
    "en": "A After Also Although An And As At Because But For He Her Here His How However I If In It Its Meanwhile My "
    "Now On Our She Since So Some That The Their Then There These They This Those We What When While Why Yet You",
}
