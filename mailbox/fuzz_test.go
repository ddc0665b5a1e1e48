package mailbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
)

// decoded keeps numbers as they are written.
func decoded(t *testing.T, raw []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value), "%q", raw)
	return value
}

func FuzzPayload(f *testing.F) {
	id := testkit.Identity(f, "alice")
	for _, seed := range []string{
		`{"text":"hi","_from":"x"}`, ` { "a" : [1, {"_from":2}] , "a":1e400 } `, `{"\u005ffrom":1}`, `[1]`, `null`, `{"a":`, "{\"\xff\":\"\\ud800\"}",
		`{"inReplyTo":"env-1","_value":[1]}`, `{"_error":{"code":"c","message":"\u001b[2J"}}`, `{"_error":7}`, `{"_deadline":"2030-01-01T00:00:00.000Z"}`,
		fmt.Sprintf(`{"_group":{"v":1,"id":"grp-0123456789abcdef","name":"ops","members":[%q],"msgId":"gm-1","op":"create"}}`, id.UUAID()),
		`{"_deadline":1,` + strings.Repeat(`"a" : 0, `, maxIndexed) + `"\u0062":1}`, `{` + strings.Repeat(`"a":0,`, maxIndexed) + `"b":1}`,
	} {
		f.Add([]byte(seed))
	}
	agent := &Agent{id: id, options: Options{ReplyMember: defaultReplyMember}}
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, err := parsePayload(raw)
		require.Equal(t, json.Valid(raw), err == nil, "it takes what encoding/json takes")
		if err != nil {
			return
		}
		for _, kind := range []string{KindMessage, KindRequest, KindReply} {
			p, _ := parsePayload(bytes.Clone(raw))
			m := agent.newMessage(&record{kind: kind, answers: "env-1", inGroup: true}, p)
			require.True(t, json.Valid(m.Payload), "%q", m.Payload)
			if m.Failure != nil {
				require.False(t, strings.ContainsAny(m.Failure.Error(), "\x1b\n"))
			}
		}

		// What may be sent comes back the same, once Pillar's member is in and out again.
		sent, err := userPayload(json.RawMessage(raw))
		if err != nil {
			require.ErrorIs(t, err, ErrReservedMember)
			return
		}
		if sent.isObject {
			sent = sent.with(memberFrom, quote(id.String()))
		}
		received, err := parsePayload(sent.bytes())
		require.NoError(t, err)
		require.Equal(t, decoded(t, raw), decoded(t, agent.newMessage(&record{kind: KindMessage}, received).Payload))
	})
}

// fuzzHomeFile gives check a home with arbitrary bytes in one file.
func fuzzHomeFile(f *testing.F, name string, check func(*testing.T, Home)) {
	fixture, err := os.ReadFile(filepath.Join("testdata", "home", name))
	require.NoError(f, err)
	for _, seed := range [][]byte{fixture, append([]byte("\ufeff"), fixture...), bytes.ToUpper(fixture), fixture[:len(fixture)/2], []byte(`null`), {}} {
		f.Add(seed)
	}
	home := Home(f.TempDir())
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.WriteFile(home.file(name), data, 0o600))
		check(t, home)
	})
}

func requireOneLineAbout(t *testing.T, err error, name string) {
	require.ErrorContains(t, err, name)
	require.False(t, strings.ContainsAny(err.Error(), "\x1b\n"), "%q", err)
}

func FuzzAddressBook(f *testing.F) {
	fuzzHomeFile(f, fileBook, func(t *testing.T, home Home) {
		book, err := home.AddressBook()
		if err != nil {
			requireOneLineAbout(t, err, fileBook)
			return
		}
		before, err := book.Contacts()
		require.NoError(t, err)
		for _, contact := range before {
			require.True(t, contact.PublicKey.Owns(contact.UUAID))
		}
		require.NoError(t, book.Add()) // This writes the file anew.
		after, err := book.Contacts()
		require.NoError(t, err)
		require.Equal(t, before, after)
	})
}

func FuzzSettings(f *testing.F) {
	fuzzHomeFile(f, fileSettings, func(t *testing.T, home Home) {
		before, err := home.Settings()
		if err != nil {
			requireOneLineAbout(t, err, fileSettings)
			return
		}
		require.NoError(t, home.updateSettings(func(*Settings) {}))
		after, err := home.Settings()
		require.NoError(t, err)
		require.Equal(t, before, after)
	})
}

func FuzzParseHead(f *testing.F) {
	f.Add(" 12:" + strings.Repeat("Ab", 32) + "\r\n")
	f.Add("-1:00")
	f.Fuzz(func(t *testing.T, text string) {
		if head, err := ParseHead(text); err == nil {
			again, err := ParseHead(head.String())
			require.NoError(t, err)
			require.Equal(t, head, again)
		}
	})
}
