package manifest

import "testing"

func TestIsSentence(t *testing.T) {
	for text, want := range map[string]bool{
		"find a bike": true, "bikes & parts": false, "": false,
		"查询车票": true, "駅を探す": true, "時刻表": false, "カテゴリ": false, "サーバー": false, "ルートを検索": true,
		"จองตั๋วรถไฟ": true, "รถไฟ": false,
	} {
		if got := IsSentence(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
