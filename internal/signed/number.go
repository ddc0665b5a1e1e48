package signed

import (
	"bytes"
	"slices"
	"strconv"
)

const (
	// A float64 has at most maxDigits before the point. With that many, it
	// overflows from overflowDigits on.
	maxDigits      = 309
	overflowDigits = "17976931348623158079"

	// A number with over fastPrecision significant digits can take strconv's slow
	// path, which is cheap only up to fastDigits before the point. No canonical
	// form has over 17, so a signer loses nothing by the limit.
	fastPrecision = 19
	fastDigits    = 40
)

// isWhole reports whether a JSON number is an integer in the range of a float64.
//
// It goes by the digits, because strconv takes a thousand times longer over a
// number such as 2e-324 than over most, and a body can hold 75,000 of them.
func isWhole(number []byte) bool {
	mantissa, exponent := bytes.TrimPrefix(number, []byte("-")), []byte("0")
	if len(mantissa) <= fastPrecision && !slices.ContainsFunc(mantissa, isNotDigit) {
		return true
	}
	if e := bytes.IndexAny(mantissa, "eE"); e >= 0 {
		mantissa, exponent = mantissa[:e], mantissa[e+1:]
	}
	integer, fraction, _ := bytes.Cut(mantissa, []byte("."))
	digits := bytes.TrimLeft(slices.Concat(integer, fraction), "0")
	if len(digits) == 0 {
		return true
	}
	shift, err := strconv.ParseInt(string(exponent), 10, 16)
	beforePoint := len(digits) - len(fraction) + int(shift)
	significant := bytes.TrimRight(digits, "0")

	switch {
	case err != nil, len(significant) > beforePoint:
		return false
	case len(significant) > fastPrecision:
		return beforePoint <= fastDigits
	}
	return beforePoint < maxDigits || beforePoint == maxDigits && string(significant) < overflowDigits
}

func isNotDigit(c byte) bool { return c < '0' || c > '9' }
