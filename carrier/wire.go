package carrier

import (
	"encoding/json/jsontext"
	"strconv"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

const (
	pathEnvelopes = "/v1/envelopes"
	pathInbox     = "/v1/inbox/"
	pathHealth    = "/v1/health"
	pathSeedInfo  = "/v1/seed-info"

	headerPublicKey  = "X-Pillar-Pubkey"
	headerTimestamp  = "X-Pillar-Ts"
	headerSignature  = "X-Pillar-Sig"
	headerDelegation = "X-Pillar-Delegation"
	headerGrant      = "X-Pillar-Tier-Grant"
)

const (
	// MaxEnvelopeBytes is the most that a carrier reads of one send, whatever the
	// sender's tier.
	MaxEnvelopeBytes = tier.MaxBodyBytes + 8<<10
	// MaxSeq is the highest sequence number, the last integer that JavaScript
	// counts exactly.
	MaxSeq = 1<<53 - 1

	maxHeaderDocument = 8192
	maxPageRows       = 200
	maxPageBytes      = 8 << 20
)

// sendAccepted is the body of a 202.
type sendAccepted struct {
	Accepted  bool   `json:"accepted"`
	Seq       int64  `json:"seq"`
	SHA       string `json:"sha"`
	Duplicate bool   `json:"duplicate"`
}

// sendRefused is the body of any other answer to a send.
type sendRefused struct {
	Accepted     bool      `json:"accepted"`
	Reason       string    `json:"reason"`
	Fix          string    `json:"fix"`
	MaxBodyBytes int       `json:"maxBodyBytes,omitzero"`
	Tier         tier.Tier `json:"tier,omitzero"`
}

// anyReply is what a client looks for in an answer that is not a page.
type anyReply struct {
	sendAccepted
	Reason     string          `json:"reason"`
	Error      string          `json:"error"`
	Fix        string          `json:"fix"`
	Receipt    *jsontext.Value `json:"receipt"`
	ReceiptSig *jsontext.Value `json:"receiptSig"`
}

// inboxText is what a reader signs. It leaves out the wait, and any prefix under
// which the carrier is mounted.
func inboxText(inbox keychain.UUAID, since int64, timestamp string) []byte {
	return []byte("GET " + pathInbox + inbox.String() + "?since=" + strconv.FormatInt(since, 10) + "\n" + timestamp)
}
