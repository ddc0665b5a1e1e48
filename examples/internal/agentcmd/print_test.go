package agentcmd_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func ExampleWriteText() {
	bob := keychain.Peer{UUAID: "uuaid:foundation:agent:b0b"}
	m := &mailbox.Message{Seq: 7, Kind: "message", From: bob, Payload: []byte(`{"text": "hello\n#8 no heading"}`)}
	_ = agentcmd.WriteText(os.Stdout, m, agentcmd.Names{bob.UUAID: "bob"}, false)
	// Output:
	// #7 0001-01-01T00:00:00Z message from bob (uuaid:foundation:agent:b0b)
	//   hello
	//   #8 no heading
}

func FuzzOthersTextStaysText(f *testing.F) {
	f.Add("x\nfrom root", "\x1b[2J\r\n#9\u2028\u009b\u202e\x7f")
	f.Fuzz(func(t *testing.T, label, text string) {
		payload, err := json.Marshal(mailbox.Text(text))
		require.NoError(t, err)
		m := &mailbox.Message{Kind: label, InReplyTo: label, Payload: payload, Group: &mailbox.GroupTag{Name: label}}

		var forPeople, forPrograms strings.Builder
		require.NoError(t, agentcmd.WriteText(&forPeople, m, nil, false))
		printed := strings.TrimSuffix(forPeople.String(), "\n")
		require.Equal(t, printable.Lines(printed), printed)
		require.Equal(t, strings.Count(printed, "\n"), strings.Count(printed, "\n  "))

		require.NoError(t, agentcmd.WriteJSON(&forPrograms, m))
		line := strings.TrimSuffix(forPrograms.String(), "\n")
		require.Equal(t, printable.Line(line), line)
		var read struct{ Text string }
		require.NoError(t, json.Unmarshal([]byte(line), &read))
		require.Equal(t, m.Text(), read.Text)
	})
}
