package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LogPath returns the file that has the output of all the process's runs.
func (p *Process) LogPath() string { return p.sandbox.logPath(p.Name) }

// Log returns that file's content.
func (p *Process) Log() string {
	content, _ := os.ReadFile(p.LogPath()) // A process that never ran has said nothing.
	return string(content)
}

// LogTails returns the end of each log. Given words, it keeps only the lines that have one of them.
func (s *Sandbox) LogTails(lines int, words ...string) string {
	if s.Dir == "" {
		return ""
	}
	paths, _ := filepath.Glob(s.logPath("*")) // The pattern is valid.
	var out strings.Builder
	for _, path := range paths {
		if text := tail(path, lines, words...); text != "" {
			fmt.Fprintf(&out, "==> %s <==\n%s", path, text)
		}
	}
	return out.String()
}

func (s *Sandbox) logPath(name string) string { return filepath.Join(s.Dir, name+".log") }

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

func tail(path string, count int, words ...string) string {
	const longestLine = 700
	content, _ := os.ReadFile(path)
	var lines []string
	for line := range strings.Lines(string(content)) {
		if len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
			continue
		}
		if len(line) > longestLine {
			line = line[:longestLine] + "...\n"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines[max(0, len(lines)-count):], "")
}
