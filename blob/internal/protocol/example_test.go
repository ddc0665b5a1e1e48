package protocol_test

import (
	"fmt"

	"github.com/pillar-go/pillar/blob/internal/protocol"
)

func Example() {
	fmt.Println(protocol.Redeem.Path())
	fmt.Println(protocol.Refusals["blob_expired"].Status)
	// Output:
	// /pillar/blobs/redeem
	// 410
}
