package push_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/carrier/push"
)

func TestTheRelayFollowsAChangingListOfCarriers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		var reloads int
		r = newRig(t, func(config *push.ServerConfig) {
			config.Carriers = config.Carriers[:1]
			config.ReloadCarriers = func(context.Context) ([]string, error) {
				switch reloads++; reloads {
				case 1:
					return nil, errors.New("the directory is down")
				case 2:
					return nil, nil
				}
				return []string{r.b.URL}, nil
			}
		})
		r.run().register(r.registration("phone"))

		r.after(2*time.Hour + time.Minute)
		assert.Contains(t, r.logged(), "the directory is down")
		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(window), "the first list still holds")

		r.deliver(r.seal(0), r.b)
		assert.Equal(t, []string{"phone 1"}, r.after(time.Hour), "only what the new carrier alone has is new")
		r.deliver(r.seal(0), r.a)
		assert.Empty(t, r.after(time.Second))
		assert.Zero(t, r.a.Stats().OpenPolls)
		r.deliver(r.seal(0), r.b)
		assert.Equal(t, []string{"phone 1"}, r.after(0))
	})
}
