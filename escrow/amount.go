package escrow

import (
	"cmp"
	"math/big"
	"strconv"
	"strings"
)

// Amount is a whole number of an asset's smallest unit, of any size and never
// negative. Amounts compare with ==, and the zero value is 0. In JSON an amount
// is a string of digits.
type Amount struct {
	digits string // No leading zero, so 0 is "".
}

// NewAmount returns n as an amount.
func NewAmount(n uint64) Amount { return fromDigits(strconv.FormatUint(n, 10)) }

// AmountOf returns n as an amount, or 0 if n is negative.
func AmountOf(n *big.Int) Amount {
	if n.Sign() < 0 {
		return Amount{}
	}
	return fromDigits(n.String())
}

// ParseAmount reads decimal digits, with any space around them. A point or a
// comma is refused, since it could mean a fraction or a group of thousands.
func ParseAmount(text string) (Amount, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.Trim(text, "0123456789") != "" {
		return Amount{}, because(ErrBadAmount, "got %.40q", text)
	}
	return fromDigits(text), nil
}

func fromDigits(digits string) Amount { return Amount{strings.TrimLeft(digits, "0")} }

// Big returns a as a new big.Int.
func (a Amount) Big() *big.Int {
	n, _ := new(big.Int).SetString(a.String(), 10) // The digits were checked.
	return n
}

// IsZero reports whether a is 0.
func (a Amount) IsZero() bool { return a.digits == "" }

// Cmp returns -1, 0 or 1 as a is less than, equal to or greater than b.
func (a Amount) Cmp(b Amount) int {
	return cmp.Or(cmp.Compare(len(a.digits), len(b.digits)), cmp.Compare(a.digits, b.digits))
}

// Add returns a + b.
func (a Amount) Add(b Amount) Amount { return AmountOf(new(big.Int).Add(a.Big(), b.Big())) }

// Sub returns a - b, or 0 if b is the greater.
func (a Amount) Sub(b Amount) Amount { return AmountOf(new(big.Int).Sub(a.Big(), b.Big())) }

// String returns a in decimal.
func (a Amount) String() string { return cmp.Or(a.digits, "0") }

// MarshalText returns a in decimal.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads only what [Amount.MarshalText] writes, so that a signed
// amount has one spelling.
func (a *Amount) UnmarshalText(text []byte) error {
	parsed, err := ParseAmount(string(text))
	if err != nil || parsed.String() != string(text) {
		return because(ErrBadAmount, "got %.40q", text)
	}
	*a = parsed
	return nil
}
