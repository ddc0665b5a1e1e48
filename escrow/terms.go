package escrow

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

const (
	termsVersion      = "pillar-escrow-terms/1"
	acceptanceVersion = "pillar-escrow-acceptance/1"
	maxProofSize      = 1 << 10
)

// FeeAllocation says who bears the fee for the payout. There is no default.
type FeeAllocation string

const (
	// FeeSeller takes the fee out of the payout.
	FeeSeller FeeAllocation = "seller"
	// FeeBuyer adds the fee to what the buyer pays.
	FeeBuyer FeeAllocation = "buyer"
	// FeeSplit gives each half of the fee, and an odd unit to the buyer.
	FeeSplit FeeAllocation = "split"
	// FeeExplicit names the payout. The escrow keeps the rest of the price, which
	// must cover the fee.
	FeeExplicit FeeAllocation = "payout"
)

// Terms are what a seller signs and a buyer accepts.
type Terms struct {
	// Nonce tells two offers of one thing apart.
	Nonce string `json:"nonce"`

	Seller keychain.Peer `json:"seller"`
	Buyer  keychain.Peer `json:"buyer"`
	Escrow keychain.Peer `json:"escrow"`

	// Rail is the rail's [Observer.Network]. The asset and the handles are in that
	// rail's own spelling.
	Rail         string `json:"rail"`
	Asset        string `json:"asset"`
	SellerHandle string `json:"sellerHandle"`
	BuyerHandle  string `json:"buyerHandle"`
	EscrowHandle string `json:"escrowHandle"`

	Price         Amount        `json:"price"`
	Fee           Amount        `json:"fee"`
	FeeAllocation FeeAllocation `json:"feeAllocation"`
	// ExplicitPayout is set under [FeeExplicit] only.
	ExplicitPayout Amount `json:"payout,omitzero"`

	ContentHash Hash `json:"contentHash"`
	BoxHash     Hash `json:"boxHash"`
	KeyHash     Hash `json:"keyHash"`

	// Expires is the last moment, by the rail's clock, at which a payment counts.
	Expires time.Time `json:"expires"`
}

// Payment is the transfer that the buyer owes: the price and its share of the fee.
func (t *Terms) Payment() Movement {
	return Movement{From: t.BuyerHandle, To: t.EscrowHandle, Asset: t.Asset, Amount: t.Price.Add(t.buyerShare())}
}

// Payout is the transfer that the seller gets.
func (t *Terms) Payout() Movement {
	amount := t.Payment().Amount.Sub(t.Fee)
	if t.FeeAllocation == FeeExplicit {
		amount = t.ExplicitPayout
	}
	return Movement{From: t.EscrowHandle, To: t.SellerHandle, Asset: t.Asset, Amount: amount}
}

func (t *Terms) buyerShare() Amount {
	switch t.FeeAllocation {
	case FeeBuyer:
		return t.Fee
	case FeeSplit:
		return t.Fee.Sub(AmountOf(new(big.Int).Rsh(t.Fee.Big(), 1)))
	default:
		return Amount{}
	}
}

func (t *Terms) validate() error {
	if err := errors.Join(t.Seller.Validate(), t.Buyer.Validate(), t.Escrow.Validate()); err != nil {
		return err
	}
	seller, buyer, escrow := t.Seller.PublicKey, t.Buyer.PublicKey, t.Escrow.PublicKey
	switch {
	case seller == buyer || seller == escrow || buyer == escrow:
		return errors.New("the seller, the buyer and the escrow must be three identities")
	case t.Rail == "" || t.Asset == "" || t.SellerHandle == "" || t.BuyerHandle == "" || t.EscrowHandle == "":
		return errors.New("the rail, the asset and all three handles must be named")
	case t.EscrowHandle == t.SellerHandle || t.EscrowHandle == t.BuyerHandle:
		return errors.New("the escrow's handle cannot be the seller's or the buyer's")
	case t.Nonce == "" || t.ContentHash.IsZero() || t.BoxHash.IsZero() || t.KeyHash.IsZero() || t.Expires.IsZero():
		return errors.New("the nonce, the three hashes and the expiry must be set")
	}
	if err := validatePrice(t.Price, t.FeeAllocation, t.ExplicitPayout); err != nil {
		return err
	}
	if payout := t.Payout().Amount; payout.IsZero() || payout.Add(t.Fee).Cmp(t.Payment().Amount) > 0 {
		return fmt.Errorf("a price of %s does not cover a payout and the fee of %s", t.Price, t.Fee)
	}
	return nil
}

func validatePrice(price Amount, allocation FeeAllocation, payout Amount) error {
	switch allocation {
	case FeeSeller, FeeBuyer, FeeSplit, FeeExplicit:
	default:
		return fmt.Errorf("say who bears the fee: seller, buyer, split or an explicit payout, not %.20q", allocation)
	}
	if (allocation == FeeExplicit) == payout.IsZero() {
		return errors.New("give either a fee allocation or an explicit payout above 0")
	}
	if price.IsZero() {
		return errors.New("the price must be above 0")
	}
	return nil
}

// contract is terms with the seller's signature.
type contract struct {
	Terms
	id  Hash
	raw json.RawMessage
}

func signTerms(seller *keychain.Identity, terms Terms) (*contract, error) {
	raw, err := signDocument(seller, termsVersion, terms)
	if err != nil {
		return nil, ErrBadTerms.WithCause(err)
	}
	return openTerms(raw)
}

func openTerms(raw []byte) (*contract, error) {
	doc, err := readDocument[Terms](raw, termsVersion, maxTermsSize)
	if err == nil {
		err = doc.body.validate()
	}
	if err == nil {
		err = doc.Verify(signatureMember, doc.body.Seller.PublicKey)
	}
	if err != nil {
		return nil, ErrBadTerms.WithCause(err)
	}
	unsigned, err := doc.Canonical(signatureMember)
	return &contract{Terms: doc.body, id: HashOf(unsigned), raw: doc.canonical}, err
}

// acceptance is the buyer's signature under a contract.
type acceptance struct {
	Trade Hash `json:"trade"`
	// Proof ties the buyer's handle to the trade, on a rail that has a [Prover].
	Proof string `json:"proof,omitzero"`
}

func (c *contract) openAcceptance(raw []byte) (document[acceptance], error) {
	doc, err := readDocument[acceptance](raw, acceptanceVersion, maxProofSize)
	if err != nil {
		return doc, err
	}
	if doc.body.Trade != c.id {
		return doc, errors.New("the acceptance is for other terms")
	}
	return doc, doc.Verify(signatureMember, c.Buyer.PublicKey)
}
