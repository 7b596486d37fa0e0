package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	defaultPageSize = 10
	maxPageSize     = 100
	maxBuckets      = 1000
)

// object holds the members of a JSON object. A member that is null counts as absent.
type object map[string]gjson.Result

// parseObject reads value as an object, which errors will call name.
// A missing value gives an empty object.
func parseObject(name string, value gjson.Result) (object, error) {
	if value.Type != gjson.Null && !value.IsObject() {
		return nil, invalid("%s must be an object", name)
	}
	members := value.Map()
	maps.DeleteFunc(members, func(_ string, member gjson.Result) bool { return member.Type == gjson.Null })
	return members, nil
}

func parseBody(body []byte) (object, error) {
	const maxDepth = 32
	if len(body) == 0 { // An MCP call may have no arguments.
		return object{}, nil
	}
	root, err := jsondoc.Parse(jsondoc.ToUTF8(body), maxDepth)
	switch {
	case err != nil && err.TooDeep:
		return nil, invalid("the request is nested past the limit of %d levels", maxDepth)
	case err != nil:
		return nil, invalid("%v", err)
	}
	return parseObject("the request", root)
}

// text returns the string member with that name, or "" if it is absent.
func (o object) text(name string) (string, error) {
	if value, present := o[name]; present && value.Type != gjson.String {
		return "", invalid("%s must be a string", name)
	}
	return o[name].Str, nil
}

// count returns the member with that name, which must be a whole number and not negative.
// If it is absent or zero, count returns defaultValue. A value above limit is lowered to it.
func (o object) count(name string, defaultValue, limit int) (int, error) {
	switch value, present := o[name]; {
	case present && (value.Type != gjson.Number || value.Num < 0 || value.Num != math.Trunc(value.Num)):
		return 0, invalid("%s must be a whole number that is not negative", name)
	case value.Num == 0:
		return defaultValue, nil
	default:
		return int(min(value.Num, float64(limit))), nil
	}
}

// query is the query member of a request.
type query struct {
	index.Query
	context index.Context
	// rawContext is the @context as the client wrote it, or nil.
	rawContext json.RawMessage
	hasText    bool
}

// parseQuery reads a request's query. Its filter may stand beside it, since to ignore that would give wrong results.
func parseQuery(request object) (query, error) {
	members, err := parseObject("query", request["query"])
	if err != nil {
		return query{}, err
	}
	if _, isInside := members["filter"]; !isInside {
		members["filter"] = request["filter"]
	}
	return queryOf(members)
}

func queryOf(members object) (q query, err error) {
	if q.Text, err = members.text("text"); err != nil {
		return q, err
	}
	if err := CheckText(q.Text); err != nil {
		return q, err
	}
	_, q.hasText = members["text"]
	if context, present := members["@context"]; present {
		q.context, q.rawContext = index.ParseContext(context), json.RawMessage(context.Raw)
	}
	filter, err := parseObject("filter", members["filter"])
	if len(filter) > maxFilters {
		return q, invalid("the filter is past the limit of %d keys", maxFilters)
	}
	for _, key := range slices.Sorted(maps.Keys(filter)) {
		if err := checkKey(key); err != nil {
			return q, err
		}
		f := index.Filter{Key: index.Key{Path: key, Context: q.context}}
		for _, item := range filter[key].Array() {
			switch item.Type {
			case gjson.JSON, gjson.Null:
				return q, invalid("the filter on %.100q must be a string or a list of strings; reach into an object with a dot path", key)
			case gjson.String:
				f.Values = append(f.Values, item.Str)
			default:
				f.Values = append(f.Values, item.Raw)
			}
		}
		if len(f.Values) > 0 { // Some clients send an empty list to mean no filter.
			q.Filters = append(q.Filters, f)
		}
	}
	return q, cmp.Or(err, checkValues(q.Query))
}

func checkKey(key string) error {
	switch {
	case strings.Count(key, ".") >= maxSegments:
		return invalid("the key %.100q is past the limit of %d segments", key, maxSegments)
	case len(key) > maxKey:
		return invalid("the key %.100q is past the limit of %d bytes", key, maxKey)
	}
	return nil
}

func checkValues(q index.Query) error {
	values := 0
	for _, f := range q.Filters {
		values += len(f.Values)
	}
	switch {
	case len(q.Names) > maxNames:
		return invalid("the filter on displayName is past the limit of %d values", maxNames)
	case values > maxValues:
		return invalid("the filter is past the limit of %d values", maxValues)
	}
	return nil
}

// CheckText returns an error if the text of a search is too long.
func CheckText(text string) error {
	if utf8.RuneCountInString(text) > maxText {
		return invalid("the text is past the limit of %d characters", maxText)
	}
	return nil
}

// searchRequest is the body of POST /search.
type searchRequest struct {
	query
	federation string
	pageSize   int
	pageToken  string
}

func parseSearch(body []byte) (req searchRequest, err error) {
	members, err := parseBody(body)
	if err != nil {
		return req, err
	}
	q, err := parseQuery(members)
	if err != nil {
		return req, err
	}
	return searchOf(q, members)
}

// searchOf reads the members of a search other than its query.
func searchOf(q query, members object) (req searchRequest, err error) {
	req.query = q
	if !q.hasText {
		return req, invalid(`query.text is missing; write {"query": {"text": "what you need"}}, or an empty text to list everything`)
	}
	federation, err := members.text("federation")
	req.federation = cmp.Or(federation, ardapi.FederationAuto)
	if err != nil || !slices.Contains(ardapi.FederationModes, req.federation) {
		return req, invalid("federation must be auto, referrals or none")
	}
	if req.pageSize, err = members.count("pageSize", defaultPageSize, maxPageSize); err != nil {
		return req, err
	}
	req.pageToken, err = members.text("pageToken")
	return req, err
}

func parseExplore(body []byte) (index.Query, []index.Facet, error) {
	members, err := parseBody(body)
	if err != nil {
		return index.Query{}, nil, err
	}
	q, err := parseQuery(members)
	if err != nil {
		return q.Query, nil, err
	}
	requested := members["resultType"].Get("facets")
	switch n := len(requested.Array()); {
	case !requested.IsArray() || n == 0:
		return q.Query, nil, invalid(`resultType.facets is missing; write {"resultType": {"facets": [{"field": "type"}]}}`)
	case n > maxFacets:
		return q.Query, nil, invalid("the request is past the limit of %d facets", maxFacets)
	}
	var facets []index.Facet
	for _, item := range requested.Array() {
		facet, err := parseFacet(item, q.context)
		if err != nil {
			return q.Query, nil, err
		}
		// The reply has each field once.
		facets = append(slices.DeleteFunc(facets, func(f index.Facet) bool { return f.Key.Path == facet.Key.Path }), facet)
	}
	return q.Query, facets, nil
}

func parseFacet(value gjson.Result, context index.Context) (facet index.Facet, err error) {
	members, err := parseObject("a facet", value)
	if err != nil {
		return facet, err
	}
	if facet.Key = (index.Key{Path: members["field"].Str, Context: context}); facet.Key.Path == "" {
		return facet, invalid("a facet needs a field, such as type or tags")
	}
	if err := checkKey(facet.Key.Path); err != nil {
		return facet, err
	}
	if facet.Limit, err = members.count("limit", 20, maxBuckets); err != nil {
		return facet, err
	}
	facet.MinCount, err = members.count("minCount", 1, math.MaxInt32)
	return facet, err
}
