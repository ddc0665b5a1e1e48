package batch_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/internal/batch"
)

func TestRequestsDuringARunFormTheNextGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groups [][]int
		release := make(chan struct{})
		queue := batch.New(func(group []int) {
			<-release
			groups = append(groups, group)
		})
		for i := range 4 {
			go func() { assert.NoError(t, queue.Do(i)) }()
			synctest.Wait()
		}
		go queue.Close()
		synctest.Wait()
		assert.ErrorIs(t, queue.Do(9), batch.ErrClosed)

		close(release)
		queue.Close()
		assert.Equal(t, [][]int{{0}, {1, 2, 3}}, groups)
	})
}

func Example() {
	queue := batch.New(func(group []string) { fmt.Println("commit", group) })
	defer queue.Close()
	fmt.Println(queue.Do("one"))
	// Output:
	// commit [one]
	// <nil>
}
