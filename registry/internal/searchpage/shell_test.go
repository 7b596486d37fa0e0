//go:build outside

package searchpage

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// The shell's printf stands in for a client, and gives back its arguments. The texts name no program,
// and the shell has no PATH, so a mistake in the quoting cannot run anything.
func TestAShellReadsACommandBackAsItsWords(t *testing.T) {
	pieces := append(strings.Split("'\"\\`$(){}[]<>|&;*?~#!=%^,:@-+ ‘’‚‛“”é语", ""), "zq", "$zq", "$(zq)", "${zq}", `'\''`, "{1,2}")
	random := rand.New(rand.NewPCG(5, 6))
	var script strings.Builder
	var want []string
	for range 3000 {
		words := make([]string, 1+random.IntN(4))
		for i := range words {
			for range random.IntN(7) {
				words[i] += pieces[random.IntN(len(pieces))]
			}
		}
		script.WriteString(commandLine(slices.Concat([]string{"printf", `%s\n`}, words)...) + "\n")
		want = append(want, words...)
	}
	for _, shell := range []string{"sh", "bash"} {
		cmd := exec.CommandContext(t.Context(), shell)
		cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), []string{"PATH=" + t.TempDir(), "zq=expanded"}, strings.NewReader(script.String())
		out, err := cmd.CombinedOutput()
		got := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
		if err != nil || len(got) != len(want) {
			t.Fatalf("%s gives %d words, want %d: %v", shell, len(got), len(want), err)
		}
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("%s reads %s as %q", shell, commandLine(want[i]), got[i])
			}
		}
	}
}
