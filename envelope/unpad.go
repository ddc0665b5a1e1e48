package envelope

import (
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
)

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
	var signature signed.Signature
	block.Get("signature").Hex(signature[:]) // Open has checked it.
	// The signed time can have any number of decimals, so it is not copied.
	b = appendSignatureBlock(b[:len(b)-1], wiretime.Format(e.createdAt), block.Get("keyId").Text(), block.Get("publicKey").Text(), signature[:])
	return append(b, '}')
}
