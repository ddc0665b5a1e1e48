package aesgcm_test

import (
	"fmt"

	"github.com/pillar-go/pillar/internal/aesgcm"
)

func ExampleNew() {
	aead, err := aesgcm.New(make([]byte, 32))
	fmt.Println(aead.NonceSize(), aead.Overhead(), err)
	// Output: 12 16 <nil>
}
