package evm

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/pillar-go/pillar/escrow"
)

// recoveryOffset is what wallets add to the last byte of a signed message.
const recoveryOffset = 27

func (r *Rail) loadKey() (key *ecdsa.PrivateKey, address string, err error) {
	if r.cfg.Key == nil {
		return nil, "", ErrBadKey.WithCause(errors.New("this rail has no key and can only read"))
	}
	text, err := r.cfg.Key()
	if err != nil {
		return nil, "", ErrBadKey.WithCause(err)
	}
	if key, err = crypto.HexToECDSA(strings.TrimPrefix(fold(text), "0x")); err != nil {
		return nil, "", ErrBadKey // The cause would quote the key.
	}
	return key, spell(crypto.PubkeyToAddress(key.PublicKey)), nil
}

func (r *Rail) sign(digest []byte) ([]byte, error) {
	key, address, err := r.loadKey()
	if err != nil {
		return nil, err
	}
	if address != r.handle {
		return nil, ErrBadKey.WithCause(fmt.Errorf("the key is now that of %s, not %s", address, r.handle))
	}
	return crypto.Sign(digest, key)
}

// Prover proves a handle by an EIP-191 signature of "Pillar escrow: I pay for
// trade <id>".
func (r *Rail) Prover() escrow.Prover { return prover{r} }

type prover struct{ rail *Rail }

func proofDigest(trade escrow.Hash) []byte {
	message := "Pillar escrow: I pay for trade " + trade.String()
	return crypto.Keccak256(fmt.Appendf(nil, "\x19Ethereum Signed Message:\n%d%s", len(message), message))
}

func (p prover) Prove(_ context.Context, trade escrow.Hash) (string, error) {
	signature, err := p.rail.sign(proofDigest(trade))
	if err != nil {
		return "", err
	}
	signature[crypto.RecoveryIDOffset] += recoveryOffset
	return hexutil.Encode(signature), nil
}

func (prover) Verify(handle string, trade escrow.Hash, proof string) error {
	signature, err := hexutil.Decode(proof)
	if err != nil || len(signature) != crypto.SignatureLength {
		return escrow.ErrBadProof
	}
	signature[crypto.RecoveryIDOffset] -= recoveryOffset
	signer, err := crypto.SigToPub(proofDigest(trade), signature)
	if err != nil || spell(crypto.PubkeyToAddress(*signer)) != handle {
		return escrow.ErrBadProof
	}
	return nil
}
