package envelope

import "github.com/pillar-go/pillar/internal/signed"

// maxUnsigned is far more than a signature block and any indentation take.
const maxUnsigned = 4 << 10

// Unpadded returns the envelope written anew if over 4 KiB of it are not signed, and
// otherwise nil. Anyone who relays an envelope can pad it, with white space, escapes or
// members of the signature block, so its sender must not be charged for that.
func (e *Envelope) Unpadded() []byte {
	if e.doc == nil || len(e.raw)-len(e.ciphertextHex) <= maxUnsigned {
		return nil
	}
	b, _ := e.doc.Canonical(signatureMember) // Open refuses what has none.
	if len(e.raw)-len(b) <= maxUnsigned {
		return nil
	}
	block := e.doc.Get(signatureMember)
	b = appendText(b[:len(b)-1], `,"`+signatureMember+`":{"alg":"`+signed.Algorithm+`","created":`, e.doc.Get("createdAt").Text())
	for _, name := range []string{"keyId", "publicKey", "signature"} {
		b = appendText(b, `,"`+name+`":`, block.Get(name).Text())
	}
	return append(b, "}}"...)
}
