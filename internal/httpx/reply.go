// Package httpx holds what Pillar's HTTP servers and clients share: JSON
// replies, refusals in both directions, and bounded bodies.
package httpx

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/pillar-go/pillar/refusal"
)

var (
	jsonType = []string{"application/json"}
	noStore  = []string{"no-store"}
)

// Start sends the status and headers of a JSON reply.
func Start(w http.ResponseWriter, status int) {
	header := w.Header()
	header["Content-Type"] = jsonType
	header["Cache-Control"] = noStore
	w.WriteHeader(status)
}

// Reply answers with body as JSON. A [jsontext.Value] is sent as the document
// that it is.
func Reply(w http.ResponseWriter, status int, body any) {
	Start(w, status)
	_ = json.MarshalWrite(w, body, jsontext.AllowInvalidUTF8(true)) // Only a client that has left makes this fail.
}

// Refuse answers with {"error": <code>, "fix": …}.
func Refuse(w http.ResponseWriter, err error) {
	refused := AsRefusal(err)
	RefuseWith(w, refused, struct {
		Error string `json:"error"`
		Fix   string `json:"fix"`
	}{refused.Code, refused.Fix})
}

// RefuseWith answers with a refusal's status and Retry-After, and a body in the
// shape that the route has.
func RefuseWith(w http.ResponseWriter, refused *refusal.Error, body any) {
	if refused.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.RetryAfter.Seconds()))))
	}
	Reply(w, cmp.Or(refused.Status, http.StatusBadRequest), body)
}

// AsRefusal returns the refusal in err, or else [refusal.ErrInternal] with err as
// its cause, which is not sent.
func AsRefusal(err error) *refusal.Error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	return refusal.ErrInternal.WithCause(err)
}
