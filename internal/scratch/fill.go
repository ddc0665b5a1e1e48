package scratch

import "io"

// Fill is [io.ReadFull], except that it returns the source's own error, [io.EOF]
// included. A source that has ended is then told from one that broke off with
// [io.ErrUnexpectedEOF].
func Fill(buffer []byte, source io.Reader) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = source.Read(buffer[n:])
		n += more
	}
	return n, err
}
