// Package push is a relay that wakes a device when mail waits for it.
//
// A device calls [Client.Register]. The [Server] then watches its inboxes at every
// carrier, under a delegation that lets it read only ciphertext, and tells a
// [Provider] how many envelopes have come. A push holds no content and delivers
// nothing: the device fetches its mail itself.
//
// The packages fcm, apns and webhook each hold a provider.
package push

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

// Platform says which provider knows a device token.
type Platform string

// The platforms that have a provider here. A [Server] takes any other name too.
const (
	Android Platform = "android"
	IOS     Platform = "ios"
	Webhook Platform = "webhook"
)

// Wake is all that a provider learns.
type Wake struct {
	// DeviceToken is the one that was registered.
	DeviceToken string
	// UUAID is whose mail waits.
	UUAID keychain.UUAID
	// Envelopes is how many have come since the last push.
	Envelopes int
}

// Provider sends pushes. It has to be safe for concurrent use.
type Provider interface {
	// Push wakes one device. An error that matches [ErrDeadToken] removes the
	// device's registrations; after any other the push is tried again.
	Push(context.Context, Wake) error
}

// ProviderFunc makes a function a [Provider].
type ProviderFunc func(context.Context, Wake) error

// Push calls f.
func (f ProviderFunc) Push(ctx context.Context, wake Wake) error { return f(ctx, wake) }

// Route is how one platform's devices are reached.
type Route struct {
	// Provider is required, unless DryRun is set.
	Provider Provider
	// DryRun logs the pushes instead of sending them.
	DryRun bool
	// KeyExpires is when the provider's key runs out, if it does. The relay warns
	// daily for the last 14 days.
	KeyExpires time.Time
}
