package derive

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// housekeepingKind is a kind of operation that nearly every service has and that nobody
// searches for, such as a health check or a login. Such operations make poor queries.
type housekeepingKind struct {
	// certainWords always indicate this kind, as "healthz" does.
	certainWords wordSet
	// ambiguousWords may indicate this kind, or the real purpose of a service, as "status"
	// does.
	ambiguousWords wordSet
	// confirmingWords settle an ambiguous word as housekeeping, as "server" does in "server
	// status".
	confirmingWords wordSet
}

var (
	healthChecks = &housekeepingKind{
		certainWords:    setOf("healthz healthcheck livez readyz"),
		ambiguousWords:  setOf("health status ping live ready alive liveness readiness heartbeat"),
		confirmingWords: setOf("healthcheck probe liveness readiness alive server api pong"),
	}
	signIn = &housekeepingKind{
		certainWords:    setOf("login logout logon logoff signin signout signup whoami me csrf authenticate"),
		ambiguousWords:  setOf("token tokens auth oauth oauth2 authentication identity password"),
		confirmingWords: setOf("access refresh bearer jwt oauth oauth2 login auth authentication whoami credentials session"),
	}
	housekeepingKinds = []*housekeepingKind{
		healthChecks, signIn,
		{ambiguousWords: setOf("metrics prometheus"), confirmingWords: setOf("prometheus scrape")},
		{ambiguousWords: setOf("version versions"), confirmingWords: setOf("api server service application app")},
		{certainWords: setOf("favicon redoc swagger openapi"), ambiguousWords: setOf("root")},
	}

	// commonDomainWords are the ambiguous words that usually belong to a service's real
	// purpose, as in the status of an order.
	commonDomainWords = setOf("status live identity tokens versions root")

	// fillerWords are ignored when a name is classified, so that "get api health" counts as
	// "health".
	fillerWords = setOf(`a an the of for to and is current get list read show return returns check test verify create new
		refresh revoke reset recover recovery forgot change access info endpoint probe json yaml ico
		api app server service system internal user users`)

	// phrases joins the phrases that the word lists above have as one word.
	phrases = strings.NewReplacer(" log in ", " login ", " log out ", " logout ", " sign in ", " signin ", " sign out ", " signout ",
		" sign up ", " signup ", " who am i ", " whoami ", " current user ", " whoami ", " authenticated user ", " whoami ",
		" health check ", " healthcheck ")
)

// terms returns the words of a text, with each of the phrases as one word.
func terms(text string) []string {
	return strings.Fields(phrases.Replace(" " + strings.Join(words(text), " ") + " "))
}

// housekeepingByName returns the kind of housekeeping that a name describes, or nil if the
// name has a word that is unrelated to housekeeping. certain is true if it has one of the
// kind's certainWords.
func housekeepingByName(name string) (found *housekeepingKind, certain bool) {
	for _, word := range terms(name) {
		i := slices.IndexFunc(housekeepingKinds, func(k *housekeepingKind) bool { return k.certainWords[word] || k.ambiguousWords[word] })
		switch {
		case i >= 0 && !certain:
			found, certain = housekeepingKinds[i], housekeepingKinds[i].certainWords[word]
		case i < 0 && !fillerWords[word] && !isVersion(word):
			return nil, false
		}
	}
	return found, certain
}

// classifyOperation returns the kind of housekeeping that an operation looks like, or nil,
// and whether that is certain.
func classifyOperation(op operation) (*housekeepingKind, bool) {
	segments := op.segments()
	// Spring serves all of its housekeeping under /actuator.
	if slices.Contains(segments, "actuator") {
		return healthChecks, true
	}
	// A parameter at the end, as in /login/{provider}, does not change what a path is about.
	for len(segments) > 0 && isParameter(segments[len(segments)-1]) {
		segments = segments[:len(segments)-1]
	}
	text := cmp.Or(op.summary, prefixBytes(op.description, maxLabel))
	byText, certainByText := housekeepingByName(text)
	if len(segments) == 0 {
		return byText, certainByText
	}
	name := segments[len(segments)-1]
	kind, certain := housekeepingByName(name)
	if kind == nil {
		kind, certain = byText, certainByText
	}
	if kind == nil {
		return nil, false
	}
	// Apart from signing in, housekeeping only reads and takes no parameter. So
	// /patients/{id}/health is not a health check.
	reads := (op.method == "get" || op.method == "head" || op.method == "") && !strings.Contains(op.path, "{")
	if (reads || kind == signIn) && (certain || kind.confirmingWords.hasAny(terms(name+" "+op.summary+" "+prefixBytes(op.description, maxLabel)))) {
		return kind, true
	}
	// Without a confirming word, the whole path has to be about housekeeping. So
	// /campaigns/metrics is taken to be about campaigns.
	path := strings.Join(segments, " ")
	if whole, _ := housekeepingByName(path); whole == nil {
		return nil, false
	}
	// A path made only of commonDomainWords, such as /status, counts only if the summary
	// agrees.
	if byText == nil && !slices.ContainsFunc(terms(path), func(word string) bool {
		return !commonDomainWords[word] && (kind.ambiguousWords[word] || kind.certainWords[word])
	}) {
		return nil, false
	}
	return kind, false
}

var (
	schemaNames     = setOf("schema spec specification doc docs documentation")
	mentionsOpenAPI = regexp.MustCompile(`(?i)open ?api|swagger`)
)

// servesSchema reports whether an operation returns the OpenAPI file itself, which was read
// at a location.
func servesSchema(op operation, at Location) bool {
	path := strings.TrimRight(op.path, "/")
	if op.method != "get" || !strings.HasPrefix(path, "/") || strings.Contains(path, "{") {
		return false
	}
	for _, own := range []string{at.Path, at.Final} {
		// The file's path may have a prefix that the operation's lacks.
		if own, _, _ = strings.Cut(own, "?"); strings.HasSuffix(strings.TrimRight(own, "/"), path) {
			return true
		}
	}
	name := prefixBytes(path[strings.LastIndex(path, "/"):], maxLabel)
	return schemaNames.hasAny(words(name)) && mentionsOpenAPI.MatchString(op.summary+" "+prefixBytes(op.description, maxLabel))
}

// findHousekeeping reports, for each operation of a service, whether it is housekeeping: it
// looks like that, and is not the service's purpose, as the tokens of a token service are.
func findHousekeeping(operations []operation, title string) []bool {
	s := service{title: terms(title), certain: map[*housekeepingKind]int{}, mentions: map[*housekeepingKind]int{}}
	kinds, certain := make([]*housekeepingKind, len(operations)), make([]bool, len(operations))
	for i, op := range operations {
		kinds[i], certain[i] = classifyOperation(op)
		s.count(op, kinds[i], certain[i])
	}
	result := make([]bool, len(operations))
	for i, kind := range kinds {
		result[i] = kind != nil && !s.isAbout(kind, certain[i])
	}
	return result
}

// service holds what shows a service's purpose.
type service struct {
	title []string
	// certain counts the operations that are certainly of each kind, and others all the rest.
	certain map[*housekeepingKind]int
	others  int
	// mentions counts the others whose path has an ambiguous word of each kind.
	mentions map[*housekeepingKind]int
}

// count adds an operation, with the result of classifyOperation.
func (s *service) count(op operation, kind *housekeepingKind, certain bool) {
	if certain {
		s.certain[kind]++
		return
	}
	s.others++
	// Several probes, such as /live and /ready, do not make a service about health.
	if kind == healthChecks && op.method != "post" && !strings.Contains(op.path, "{") {
		return
	}
	path := words(prefixBytes(op.path, maxQuery))
	for _, mentioned := range housekeepingKinds {
		if mentioned.ambiguousWords.hasAny(path) {
			s.mentions[mentioned]++
		}
	}
}

// isAbout reports whether an operation that looks like housekeeping is the service's purpose.
func (s *service) isAbout(kind *housekeepingKind, certain bool) bool {
	inTitle := kind.ambiguousWords.hasAny(s.title)
	switch {
	case !certain:
		inHalfOfPaths := s.mentions[kind] >= 2 && 2*s.mentions[kind] >= s.others
		return inTitle || inHalfOfPaths
	case kind == healthChecks: // A service about health has a /healthz like any other.
		return false
	case kind == signIn: // A market for tokens has a login too, but mostly does other things.
		return (inTitle || kind.certainWords.hasAny(s.title)) && s.certain[signIn] >= s.others
	}
	return inTitle
}
