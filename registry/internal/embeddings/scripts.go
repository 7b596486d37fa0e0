package embeddings

import (
	"slices"
	"strings"
	"unicode"
)

// A model may see all words of a script as one unknown token, or only spell them letter by letter.
// Any two such texts are then close, whatever they mean. This file finds the scripts that a model
// cannot read, and takes them out of searches.

// These two count as scripts, beside those that unicode.Scripts names.
const (
	emoji = "emoji"
	// otherScripts stands for all scripts but Latin that have no probe.
	otherScripts = "other"
)

// scriptProbe tests whether a model reads some scripts.
type scriptProbe struct {
	scripts []string
	// a and b say probeInEnglish in different words, unless the probe is unrelated.
	a, b      string
	unrelated bool
}

const probeInEnglish = "the doctor treats the patient"

var scriptProbes = []scriptProbe{
	{scripts: []string{"Arabic"}, a: "الطبيب يعالج المريض", b: "دكتور يداوي شخصا"},
	{scripts: []string{"Armenian"}, a: "բժիշկը բուժում է հիվանդին", b: "դոկտորը օգնում է պացիենտին"},
	{scripts: []string{"Bengali"}, a: "ডাক্তার রোগী দেখছেন", b: "চিকিৎসক অসুস্থ মানুষের সেবা করেন"},
	{scripts: []string{"Cyrillic"}, a: "врач лечит больного", b: "доктор помогает пациенту"},
	{scripts: []string{"Devanagari"}, a: "डॉक्टर मरीज का इलाज करता है", b: "चिकित्सक रोगी की देखभाल करते हैं"},
	{scripts: []string{"Georgian"}, a: "ექიმი ავადმყოფს მკურნალობს", b: "დოქტორი პაციენტს ეხმარება"},
	{scripts: []string{"Greek"}, a: "ο γιατρός θεραπεύει τον άρρωστο", b: "ιατρική φροντίδα για ασθενείς"},
	{scripts: []string{"Han"}, a: "医生给病人看病", b: "大夫为患者治疗"},
	{scripts: []string{"Han", "Hiragana", "Katakana"}, a: "医者が患者を治療する", b: "ドクターは病人を診ています"},
	{scripts: []string{"Hangul"}, a: "의사가 환자를 치료한다", b: "병원에서 아픈 사람을 진료해요"},
	{scripts: []string{"Hebrew"}, a: "הרופא מטפל בחולה", b: "דוקטור עוזר לפציינט"},
	{scripts: []string{"Tamil"}, a: "மருத்துவர் நோயாளியைப் பார்க்கிறார்", b: "டாக்டர் சிகிச்சை அளிக்கிறார்"},
	{scripts: []string{"Thai"}, a: "หมอ รักษา คน ป่วย", b: "แพทย์ ดูแล คนไข้"},
	{scripts: []string{emoji}, a: "🎉 😀 🚀 ❤ 👍", b: "🔥 😭 🐶 ✨ 🍕", unrelated: true},
	{scripts: []string{otherScripts}, a: "ሰላም ភាសា ລາວ మాట ಮನೆ വീട് ઘર ਘਰ ගම", b: "ውሃ ទឹក ນ້ຳ నీరు ನೀರು വെള്ളം પાણી ਪਾਣੀ වතුර", unrelated: true},
}

// textsPerProbe is how many texts probeTexts has for each probe: a and b, and both backwards.
const textsPerProbe = 4

// probeTexts returns probeInEnglish and the texts of all probes.
func probeTexts() []string {
	backwards := func(text string) string {
		runes := []rune(text)
		slices.Reverse(runes)
		return string(runes)
	}
	texts := []string{probeInEnglish}
	for _, p := range scriptProbes {
		texts = append(texts, p.a, p.b, backwards(p.a), backwards(p.b))
	}
	return texts
}

// unreadScripts judges the vectors of probeTexts, of which those that the server has refused are
// nil. In doubt, a script counts as read. The result is not nil.
func (m *model) unreadScripts(vectors [][]float32) []string {
	unread, read := []string{}, map[string]bool{}
	for i, p := range scriptProbes {
		own := append([][]float32{vectors[0]}, vectors[1+i*textsPerProbe:][:textsPerProbe]...)
		passes := slices.ContainsFunc(own, isNil) || !m.fails(p, own)
		for _, script := range p.scripts {
			read[script] = read[script] || passes
		}
	}
	for script, isRead := range read {
		if !isRead {
			unread = append(unread, script)
		}
	}
	slices.Sort(unread)
	return unread
}

// fails takes the vectors of probeInEnglish and of the probe's texts.
func (m *model) fails(p scriptProbe, vectors [][]float32) bool {
	cosine := func(i, j int) float32 { return dot(center(vectors[i], m.QueryMean), center(vectors[j], m.QueryMean)) }
	const english, a, b, aBackwards, bBackwards = 0, 1, 2, 3, 4
	if p.unrelated {
		return cosine(a, b) > 0.99
	}
	backwards := (cosine(a, aBackwards) + cosine(b, bBackwards)) / 2
	// A multilingual model translates. One for a single language still puts the same meaning
	// clearly closer than the same letters.
	translates := max(cosine(english, a), cosine(english, b)) > 0.35
	paraphrases := 1-cosine(a, b) < 0.7*(1-backwards)-0.01
	return backwards > 0.4 && !translates && !paraphrases
}

// readable returns a text without the scripts that the model cannot read, and reports whether
// that leaves anything to go by.
func (m *model) readable(text string) (string, bool) {
	var hasWords bool
	rest := strings.Map(func(r rune) rune {
		script := scriptOf(r)
		if slices.Contains(m.Unread, script) {
			return ' '
		}
		hasWords = hasWords || script != ""
		return r
	}, text)
	if rest == text {
		return text, true
	}
	return strings.Join(strings.Fields(rest), " "), hasWords
}

// scriptOf returns "" for what all scripts share, such as digits and punctuation.
func scriptOf(r rune) string {
	switch {
	case unicode.Is(unicode.Latin, r):
		return "Latin"
	case unicode.Is(unicode.So, r), r > 0xFFFF && unicode.Is(unicode.Sk, r): // the latter are skin tones
		return emoji
	case unicode.In(r, unicode.Common, unicode.Inherited):
		return ""
	}
	for _, p := range scriptProbes {
		for _, script := range p.scripts {
			if table := unicode.Scripts[script]; table != nil && unicode.Is(table, r) {
				return script
			}
		}
	}
	return otherScripts
}
