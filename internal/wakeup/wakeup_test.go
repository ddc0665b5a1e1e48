package wakeup

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func Example() {
	var hub Hub[string]
	woken, stop := hub.Watch("inbox")
	defer stop()
	hub.Wake("inbox")
	hub.Wake("inbox")
	fmt.Println(len(woken))
	// Output: 1
}

func TestOnlyLiveWatchersOfTheKeyAreWoken(t *testing.T) {
	var hub Hub[string]
	stopped, stopFirst := hub.Watch("a")
	live, stopSecond := hub.Watch("a")
	other, stopOther := hub.Watch("b")
	stopFirst()

	hub.Wake("a")
	assert.Equal(t, []int{0, 1, 0}, []int{len(stopped), len(live), len(other)})
	hub.WakeAll()
	assert.Equal(t, []int{0, 1, 1}, []int{len(stopped), len(live), len(other)})

	stopSecond()
	stopOther()
	assert.Empty(t, hub.watchers)
}
