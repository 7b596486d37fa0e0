package index

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestStemsOfARequest(t *testing.T) {
	for text, want := range map[string]string{
		"getWeatherForecast":              "getweatherforecast",
		"C, C++17 and c#":                 "17 c c# c++",
		"PDFs":                            "pdfs",
		"get_weather-forecast/v2":         "forecast get v2 weather",
		"Crème BRÛLÉE":                    "brule creme",
		"cre\u0300me":                     "creme",
		"Łódź Straße":                     "lodz strass",
		"ＰＤＦ":                             "pdf",
		"booking booked books":            "book",
		"what is the weather in my city?": "citi weather",
		"I'm sure we're done":             "done sure",
		"l'eau":                           "eau",
		"an AI's view of Go’s tools":      "ai go tool view",
		"the 'AI' and 'UK' tags":          "ai tag uk",
		"天气预报":                            "天气 气预 预报",
		"猫":                               "猫",
		"PDFを変換":                          "pdf を変 変換",
		"the of and":                      "",
		strings.Repeat("x", maxWord+1):    "",
	} {
		stems := map[string]bool{}
		eachWord(text, false, func(word string) { stems[Stem(word)] = true })
		delete(stems, "")
		if diff := cmp.Diff(strings.Fields(want), slices.Sorted(maps.Keys(stems)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
}

func TestFormsOfAnEntrysWords(t *testing.T) {
	for text, want := range map[string]string{
		"getWeatherForecast": "get Weather Forecast getWeatherForecast",
		"HTTPServer PDFs":    "HTTP Server HTTPServer PDFs",
		"OAuth2 S3":          "OAuth O Auth2 OAuth2 S3",
		"e-mail - get_user_": "e mail email get user getuser",
		"C++-code x-天":       "C++ code C++code x 天",
	} {
		var got []string
		eachWord(text, true, func(word string) { got = append(got, word) })
		if diff := cmp.Diff(strings.Fields(want), got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
}

func TestVersionOrder(t *testing.T) {
	rising := []string{"", "0.9", "1.0.0-alpha", "1.0.0-rc.2", "1.0.0-rc.10", "1.0.0", "v1.2", "1.9", "1.10", "1.10.1+build", "2025-12-31", "2026-01-02"}
	for i, a := range rising {
		for _, b := range rising[i+1:] {
			if compareVersions(a, b) >= 0 || compareVersions(b, a) <= 0 {
				t.Errorf("%q does not precede %q", a, b)
			}
		}
	}
}
