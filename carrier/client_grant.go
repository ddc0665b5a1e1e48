package carrier

import (
	"sync"
	"time"

	"github.com/pillar-go/pillar/tier"
)

const reloadGrantEvery = time.Minute

// heldGrant is the grant that [ClientConfig.ReloadGrant] gave last.
type heldGrant struct {
	mu     sync.Mutex
	grant  *tier.Grant
	loaded time.Time
}

func (c *Client) currentGrant() *tier.Grant {
	if c.config.ReloadGrant == nil {
		return c.config.Grant
	}
	held := &c.grant
	held.mu.Lock()
	defer held.mu.Unlock()
	if time.Since(held.loaded) >= reloadGrantEvery {
		held.loaded = time.Now()
		if grant, err := c.config.ReloadGrant(); err == nil {
			held.grant = grant
		} else {
			c.config.Logger.Warn("reloading the tier grant failed; keeping the last", "error", err)
		}
	}
	return held.grant
}
