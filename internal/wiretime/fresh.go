package wiretime

import "time"

// MaxSkew is how far a signed request's time may be from the server's.
const MaxSkew = 5 * time.Minute

// Fresh reports whether t is within [MaxSkew] of now.
func Fresh(t time.Time) bool { return time.Since(t).Abs() <= MaxSkew }
