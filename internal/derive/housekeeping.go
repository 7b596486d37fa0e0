package derive

import (
	"cmp"
	"slices"
	"strings"
)

// chore is a kind of housekeeping, which nearly every service has and nobody searches for.
type chore struct {
	// always are names that mean nothing else.
	always wordSet
	// nouns are names that can also be what a service is for.
	nouns wordSet
	// signs are words that, said of one of the nouns, show it to be housekeeping.
	signs wordSet
}

var (
	healthChecks = &chore{
		always: setOf("healthz healthcheck livez readyz"),
		nouns:  setOf("health status ping live ready alive liveness readiness heartbeat"),
		signs:  setOf("healthcheck probe liveness readiness alive server api pong"),
	}
	signIn = &chore{
		always: setOf("login logout logon logoff signin signout signup whoami me csrf authenticate"),
		nouns:  setOf("token tokens auth oauth oauth2 authentication identity password"),
		signs:  setOf("access refresh bearer jwt oauth oauth2 login auth authentication whoami credentials session"),
	}
	chores = []*chore{
		healthChecks, signIn,
		{nouns: setOf("metrics prometheus"), signs: setOf("prometheus scrape")},
		{nouns: setOf("version versions"), signs: setOf("api server service application app")},
		{always: setOf("favicon redoc swagger openapi"), nouns: setOf("root")},
	}

	// These nouns are more often real work than not, as in the status of an order.
	everydayNouns = setOf("status live identity tokens versions root")

	// These words do not make a name about anything other than the chore in it.
	fillers = setOf(`a an the of for to and is current get list read show return returns check test verify create new
		refresh revoke reset recover recovery forgot change access info endpoint probe json yaml ico
		api app server service system internal user users`)

	phrases = strings.NewReplacer(" log in ", " login ", " log out ", " logout ", " sign in ", " signin ", " sign out ", " signout ",
		" sign up ", " signup ", " who am i ", " whoami ", " current user ", " whoami ", " authenticated user ", " whoami ",
		" health check ", " healthcheck ")
)

// terms returns the words of a text, with each of the phrases as one word.
func terms(text string) []string {
	return strings.Fields(phrases.Replace(" " + strings.Join(words(text), " ") + " "))
}

// choreNamed returns the chore that a name is all about, and whether it can mean nothing else.
func choreNamed(name string) (found *chore, certain bool) {
	for _, word := range terms(name) {
		switch i := slices.IndexFunc(chores, func(c *chore) bool { return c.always[word] || c.nouns[word] }); {
		case i >= 0 && !certain:
			found, certain = chores[i], chores[i].always[word]
		case i < 0 && !fillers[word] && !isVersion(word):
			return nil, false
		}
	}
	return found, certain
}

// choreOf returns the chore that an operation looks like, and whether it surely is one.
func choreOf(op operation) (*chore, bool) {
	segments := op.segments()
	if slices.Contains(segments, "actuator") { // Spring keeps all its housekeeping there.
		return healthChecks, true
	}
	// A parameter at the end, as in /login/{provider}, does not change what a path is about.
	for len(segments) > 0 && isParameter(segments[len(segments)-1]) {
		segments = segments[:len(segments)-1]
	}
	text := cmp.Or(op.summary, head(op.description, maxLabel))
	byText, certainByText := choreNamed(text)
	if len(segments) == 0 {
		return byText, certainByText
	}
	name := segments[len(segments)-1]
	c, certain := choreNamed(name)
	if c == nil {
		c, certain = byText, certainByText
	}
	if c == nil {
		return nil, false
	}
	// Only signing in writes, or takes a parameter. The health of /patients/{id} is real work.
	reads := (op.method == "get" || op.method == "head" || op.method == "") && !strings.Contains(op.path, "{")
	if (reads || c == signIn) && (certain || c.signs.hasAny(terms(name+" "+op.summary+" "+head(op.description, maxLabel)))) {
		return c, true
	}
	// Without such a sign, the metrics in /campaigns/metrics are taken to be the campaigns'.
	path := strings.Join(segments, " ")
	if whole, _ := choreNamed(path); whole == nil {
		return nil, false
	}
	if byText == nil && !slices.ContainsFunc(terms(path), func(word string) bool { return !everydayNouns[word] && (c.nouns[word] || c.always[word]) }) {
		return nil, false
	}
	return c, false
}

// housekeeping reports for each operation of a service whether it is housekeeping.
// What looks like a chore is kept if the service is about it, which its title
// shows, or else half of its operations.
func housekeeping(operations []operation, title string) []bool {
	kinds, certain := make([]*chore, len(operations)), make([]bool, len(operations))
	// The mentions are among the operations that may be real work.
	mentions, mayBeWork, signIns := map[*chore]int{}, 0, 0
	for i, op := range operations {
		if kinds[i], certain[i] = choreOf(op); certain[i] {
			if kinds[i] == signIn {
				signIns++
			}
			continue
		}
		mayBeWork++
		// Several probes, such as /live and /ready, do not make a service about health.
		if kinds[i] == healthChecks && op.method != "post" && !strings.Contains(op.path, "{") {
			continue
		}
		path := words(head(op.path, maxQuery))
		for _, c := range chores {
			if c.nouns.hasAny(path) {
				mentions[c]++
			}
		}
	}
	named := terms(title)
	out := make([]bool, len(operations))
	for i, c := range kinds {
		switch {
		case c == nil:
		case certain[i] && c == healthChecks:
			out[i] = true
		case certain[i] && c == signIn: // A market in tokens has a login too, but mostly does other things.
			out[i] = signIns < mayBeWork || !c.nouns.hasAny(named) && !c.always.hasAny(named)
		case certain[i]:
			out[i] = !c.nouns.hasAny(named)
		default:
			out[i] = !c.nouns.hasAny(named) && (mentions[c] < 2 || 2*mentions[c] < mayBeWork)
		}
	}
	return out
}
