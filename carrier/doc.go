// Package carrier moves envelopes through untrusted HTTP relays.
//
// An agent makes a [Client] with [NewClient], sends with [Client.Deliver] and
// receives with [Client.Poll]. Package mailbox does both durably, and is what
// most agents want.
//
// A relay is a [Server], an [net/http.Handler] over a [Store]. Packages
// sqlitestore and pgstore have the stores, and carriertest runs the real server
// inside a test.
package carrier
