// Package scratch lends buffers for bytes that are needed only during one call,
// and fills them.
//
// For a large envelope, allocating and collecting such a buffer costs about as much
// as the work that is done in it.
package scratch

import (
	"slices"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// With calls use with an empty buffer that has room for size bytes. use must keep
// no part of it.
func With(size int, use func(buffer []byte)) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], size)
	use(*buffer)
}
