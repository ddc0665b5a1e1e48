package service

import (
	"net/http"
	"path"
)

// Routes serves each route under its [http.ServeMux] pattern, and refuses all
// other requests with notFound, unless a route for "/" takes them.
func (s *Service) Routes(routes map[string]Route, notFound error) http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.Handle(pattern, s.Handler(route))
	}
	if routes["/"] == nil {
		mux.Handle("/", s.Handler(func(http.ResponseWriter, *http.Request) error { return notFound }))
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect an unclean path, and out of the host's prefix.
		if clean := path.Clean("/" + r.URL.Path); clean != r.URL.Path {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = clean, ""
		}
		mux.ServeHTTP(w, r)
	})
}
