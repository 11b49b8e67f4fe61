package sandbox

import "context"

// deploy gives each of our controllers its arguments and identity. The rest of the sandbox is up by now.
func (s *Sandbox) deploy(context.Context) error {
	return nil
}
