package scratch_test

import (
	"encoding/hex"
	"fmt"

	"github.com/pillar-go/pillar/internal/scratch"
)

func ExampleWith() {
	for _, word := range []string{"pillar", "go"} {
		scratch.With(2*len(word), func(buffer []byte) {
			fmt.Printf("%s\n", hex.AppendEncode(buffer, []byte(word)))
		})
	}
	// Output:
	// 70696c6c6172
	// 676f
}
