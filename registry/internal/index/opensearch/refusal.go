package opensearch

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
)

// statusError is OpenSearch's refusal of a request, or of one item in a bulk request.
type statusError struct {
	status int
	// kind is the type of OpenSearch's error, such as index_not_found_exception. It may be empty.
	kind string
	// permission is the one that the security plugin has missed, such as indices:admin/get. It may be empty.
	permission string
}

// These patterns are narrow, so that no key that a reply may quote gets into a log.
var (
	errorKind         = regexp.MustCompile(`^[a-z_]{1,60}_exception$`)
	missingPermission = regexp.MustCompile(`^no permissions for \[((?:indices|cluster):[a-z_/]{1,60})`)
)

func newStatusError(status int, details gjson.Result) statusError {
	e := statusError{status: status, kind: errorKind.FindString(details.Get("type").Str)}
	if match := missingPermission.FindStringSubmatch(details.Get("reason").Str); match != nil {
		e.status, e.permission = http.StatusForbidden, match[1] // An item of _mget has no status of its own.
	}
	return e
}

func (e statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprint("status ", e.status, " ", e.kind))
	const fixRole = "give the user the role in docs/opensearch.md, for both the index's name and <name>.*"
	switch {
	case e.permission != "":
		return text + "; the OpenSearch user lacks the permission " + e.permission + "; " + fixRole
	case e.status == http.StatusUnauthorized:
		return text + "; the user or the password is missing or wrong; check the header option"
	case e.status == http.StatusForbidden && strings.HasSuffix(e.kind, "_block_exception"):
		return text + "; the cluster or the index has a block, as after a full disk; remove it"
	case e.status == http.StatusForbidden:
		return text + "; access is denied; check the header option, and " + fixRole
	}
	return text
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[statusError](err)
	return ok && refusal.status == status
}

// task is a kind of work. Each needs other permissions, so one may be denied while the others succeed.
type task int

const (
	watching task = iota
	building
	writing
	comparing
	searching
	taskCount
)

// noteAccess takes the result of a task. A 401 or 403 needs the operator, so it is
// logged when it first comes, and Status shows it until that task succeeds.
func (ix *Index) noteAccess(t task, err error) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	switch {
	case err == nil:
		ix.denied[t] = nil
	case hasStatus(err, http.StatusUnauthorized), hasStatus(err, http.StatusForbidden):
		refusal, _ := errors.AsType[statusError](err)
		if !errors.Is(ix.denied[t], refusal) {
			ix.log.Load().Error("OpenSearch denies a request", zap.Error(err))
		}
		ix.denied[t] = err
	}
}
