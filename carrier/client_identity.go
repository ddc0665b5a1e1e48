package carrier

import "github.com/pillar-go/pillar/keychain"

// UUAID names the identity that signs the client's inbox reads.
func (c *Client) UUAID() keychain.UUAID { return c.config.Identity.UUAID() }
