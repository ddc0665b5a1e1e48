// Package jcs writes JSON in the canonical form of RFC 8785, which is what
// Pillar signs and hashes.
package jcs

import (
	"fmt"

	"github.com/gowebpki/jcs"
)

// Transform returns the canonical form of one JSON value.
//
// It refuses what RFC 8785 gives no form: repeated member names, lone
// surrogates, invalid UTF-8 and numbers beyond a float64. Nesting may be 10,000
// deep. Every number is read as a float64, so integers above 2^53 are rounded.
func Transform(data []byte) ([]byte, error) {
	canonical, err := jcs.Transform(data)
	if err != nil {
		return nil, fmt.Errorf("jcs: %w", err)
	}
	return canonical, nil
}
