// Package version names the build.
package version

import "runtime/debug"

// Version is set by the linker. Without that it is the module's version, as go install records it.
var Version string

func init() {
	if Version != "" {
		return
	}
	Version = "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		Version = info.Main.Version
	}
}
