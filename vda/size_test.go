package vda_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/vda"
)

func TestOversizedInputIsRefusedBeforeItIsHeld(t *testing.T) {
	var members strings.Builder
	for i := range 400_000 {
		fmt.Fprintf(&members, `"%d":0,`, i)
	}
	items := strings.Repeat("{},", 600_000) + "{}"
	open := func(data []byte) error { _, err := listing(t, "vera").Open(data); return err }
	parse := func(data []byte) error { _, err := vda.ParseDirectory(data); return err }

	for _, c := range []struct {
		read        func([]byte) error
		text, cause string
	}{
		{open, `{` + members.String() + `"version":"pillar-vda-composite/1"}`, "over 16384 bytes, apart from"},
		{open, `{"version":"pillar-vda-composite/1","attestations":[` + items + `]}`, "over 1000 attestations"},
		{open, `{"version":"pillar-vda-composite/1","attestations":[{` + members.String() + `"a":0}]}`, "attestation 1 is over"},
		{parse, `{"version":"pillar-vda-directory/1","records":[` + items + `]}`, "over 50000 records"},
		{parse, `{` + members.String() + `"version":"pillar-vda-directory/2"}`, "need version"},
	} {
		data := []byte(c.text)
		var err error
		allocated := testkit.AllocatedBy(func() { err = c.read(data) })
		assert.ErrorContains(t, err, c.cause)
		assert.Less(t, allocated, 40<<20, c.cause)
	}
}

func TestTheLargestCompositeOpensWhenIndented(t *testing.T) {
	parts := make([]*vda.Attestation, 1000)
	for i := range parts {
		claim := wire
		claim.Reference = fmt.Sprint(i)
		parts[i] = saying(t, "vera", claim, vda.Pending)
	}
	composite := must(vera(t, vda.VerifierConfig{}).Compose("order-7", parts...))
	opened, err := listing(t, "vera").Open(must(json.MarshalIndent(composite, "", "        ")))
	require.NoError(t, err)
	assert.Len(t, opened.Attestations(), 1000)
}
