package blob

import "context"

// DownloadAsAnyone is Download for the vectors, which lack their recipient's key.
func (c *Client) DownloadAsAnyone(ctx context.Context, ref *Ref, options DownloadOptions) ([]byte, error) {
	return c.retrieve(ctx, ref, options)
}
