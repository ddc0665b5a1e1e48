package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const variablePrefix = "PILLAR_BLOB_"

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// setFromEnvironment gives each flag that was left out the value of its variable.
func setFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(flag.Name)
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || flag.Changed {
			return
		}
		if fault := flag.Value.Set(value); fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, fault))
		}
	})
	return err
}

// strayVariables lists those with the prefix that belong to none of the flags. One
// may be a mistyped limit.
func strayVariables(flags *pflag.FlagSet) (names []string) {
	known := map[string]bool{variableOf("broker"): true, variableOf("key-id"): true}
	flags.VisitAll(func(flag *pflag.Flag) { known[variableOf(flag.Name)] = true })
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, variablePrefix) && !known[name] {
			names = append(names, name)
		}
	}
	return names
}
