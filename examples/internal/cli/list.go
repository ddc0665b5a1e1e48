package cli

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
)

const maxListBytes = 64 << 20

// ReadUUAIDs reads a file of UUAIDs, set apart by lines, spaces, commas or
// semicolons. A # begins a comment.
func ReadUUAIDs(path string) ([]keychain.UUAID, error) {
	data, err := userfile.Read(path, maxListBytes)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	var agents []keychain.UUAID
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(line, isSeparator) {
			agent, err := keychain.ParseUUAID(word)
			if err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
			}
			agents = append(agents, agent)
		}
	}
	return agents, nil
}

func isSeparator(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r) }

// ParseKeys reads the public keys of a flag.
func ParseKeys(flag string, texts []string) ([]keychain.PublicKey, error) {
	keys := make([]keychain.PublicKey, len(texts))
	for i, text := range texts {
		var err error
		if keys[i], err = keychain.ParsePublicKey(text); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
	}
	return keys, nil
}
