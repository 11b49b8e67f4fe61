package console

import (
	"regexp"
	"strings"
)

// markup matches what Markdown, or a common extension of it, would act on within a line.
var markup = regexp.MustCompile(`[\\\x60*_\[\]<>|#&~$@{}]`)

// unlink keeps an address from becoming a link.
var unlink = strings.NewReplacer("://", `\://`, "www.", `www\.`)

// MarkdownText returns text that stays text in a paragraph, a heading or a table's cell. It must not start a line.
func MarkdownText(text string) string {
	return unlink.Replace(markup.ReplaceAllString(Escape(text), `\$0`))
}
