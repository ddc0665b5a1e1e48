package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/push/apns"
	"github.com/pillar-go/pillar/carrier/push/fcm"
	"github.com/pillar-go/pillar/carrier/push/webhook"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
)

const maxKeyFile = 1 << 20

var platforms = []push.Platform{push.Android, push.IOS, push.Webhook}

type providerFlags struct {
	webhookURL      string
	fcm             fcm.Config
	apns            apns.Config
	fcmKey, apnsKey string
	fcmKeyExpires   time.Time
	live            string
	dryRun          bool
}

func addProviderFlags(cmd *cobra.Command) *providerFlags {
	f, flags := &providerFlags{}, cmd.Flags()
	flags.StringVar(&f.webhookURL, "webhook", "", "`URL` that gets the signed wakes of the platform webhook")
	flags.StringVar(&f.fcmKey, "fcm-key", "", "a service account's JSON key `file`, for the platform android")
	flags.Func("fcm-key-expires", "the `date` on which that key runs out, to be warned of it", func(text string) (err error) {
		f.fcmKeyExpires, err = cli.ParseTime(text)
		return err
	})
	flags.StringVar(&f.fcm.Endpoint, "fcm-endpoint", "", "`URL` of FCM (default Google's)")
	flags.StringVar(&f.apnsKey, "apns-key", "", "the .p8 `file`, for the platform ios")
	flags.StringVar(&f.apns.KeyID, "apns-key-id", "", "that key's `id`")
	flags.StringVar(&f.apns.TeamID, "apns-team-id", "", "the developer team's `id`")
	flags.StringVar(&f.apns.Topic, "apns-topic", "", "the app's bundle `id`")
	flags.StringVar(&f.apns.Endpoint, "apns-endpoint", apns.Production, "`URL` of APNs; development builds need "+apns.Sandbox)
	flags.StringVar(&f.live, "live", os.Getenv("PUSH_LIVE_PLATFORMS"), "send only for these `platforms`, and log for the others; also $PUSH_LIVE_PLATFORMS")
	flags.BoolVar(&f.dryRun, "dry-run", false, "log every push instead of sending it")
	return f
}

// routes makes each platform that has a provider live. With --live or --dry-run,
// all that are not named are dry runs, which need no provider.
func (f *providerFlags) routes(relay *keychain.Identity) (map[push.Platform]push.Route, error) {
	routes, err := f.configured(relay)
	if err != nil {
		return nil, err
	}
	var live []push.Platform
	for name := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(f.live, ",", " "))) {
		if _, ok := routes[push.Platform(name)]; !ok {
			return nil, fmt.Errorf("%q cannot be live: android needs --fcm-key, ios --apns-key and webhook --webhook", name)
		}
		live = append(live, push.Platform(name))
	}
	if f.dryRun || len(live) > 0 {
		for _, platform := range platforms {
			route := routes[platform]
			route.DryRun = f.dryRun || !slices.Contains(live, platform)
			routes[platform] = route
		}
	}
	if len(routes) == 0 {
		return nil, errors.New("there is no way to push; give --webhook, --fcm-key or --apns-key, or else --dry-run")
	}
	return routes, nil
}

func (f *providerFlags) configured(relay *keychain.Identity) (routes map[push.Platform]push.Route, err error) {
	routes = map[push.Platform]push.Route{}
	if f.webhookURL != "" {
		provider, err := webhook.New(webhook.Config{URL: f.webhookURL, Identity: relay})
		if err != nil {
			return nil, err
		}
		routes[push.Webhook] = push.Route{Provider: provider}
	}
	if f.fcmKey != "" {
		if f.fcm.ServiceAccount, err = userfile.Read(f.fcmKey, maxKeyFile); err != nil {
			return nil, err
		}
		provider, err := fcm.New(f.fcm)
		if err != nil {
			return nil, err
		}
		routes[push.Android] = push.Route{Provider: provider, KeyExpires: f.fcmKeyExpires}
	}
	if f.apnsKey != "" {
		if f.apns.Key, err = userfile.Read(f.apnsKey, maxKeyFile); err != nil {
			return nil, err
		}
		provider, err := apns.New(f.apns)
		if err != nil {
			return nil, err
		}
		routes[push.IOS] = push.Route{Provider: provider}
	}
	return routes, nil
}
