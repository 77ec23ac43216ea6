package install

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// This file adds install's line to the text of a start-up file, and removes it again, without breaking what is around it.

// code returns a line without the space around it, or nothing if it is a comment.
func code(line []byte) []byte {
	line = bytes.TrimSpace(line)
	if bytes.HasPrefix(line, []byte("#")) {
		return nil
	}
	return line
}

// exportsPrefix reports whether a line is install's, even if the user has changed it, short of making it a comment.
func exportsPrefix(line []byte) bool { return bytes.HasSuffix(code(line), []byte(shellMark)) }

// isOurLine reports whether a line holds nothing but what install wrote.
func isOurLine(line []byte) bool {
	return string(code(line)) == posixLine || string(code(line)) == fishLine
}

// addLine puts the line last, so that it sees a prefix which the file exports itself. Where the shell would not
// get to a last line, it comes first.
func addLine(r *Rewrite, line string) {
	r.record = newRecord()
	r.record.remember(r.Path, shellFile)
	r.Changes = []Change{{Name: prefixName + ", for the servers that are not in your own config", After: line}}
	r.NewTerminal = true
	if r.before == nil {
		r.record.noteNewFile(r.Path)
	}
	lines := splitLines(r.before)
	if !reachesEnd(lines) {
		r.after = bytes.Join(slices.Insert(lines, 1, []byte(line+"\n")), nil)
		return
	}
	if len(r.before) > 0 && !bytes.HasSuffix(r.before, []byte("\n")) {
		r.record.Made = append(r.record.Made, madeLineFeed)
		line = "\n" + line
	}
	r.after = slices.Concat(r.before, []byte(line+"\n"))
}

// reachesEnd reports whether a line that is added after these would run, as a command of its own.
// It would not if they hand over to another shell, as users do who cannot change their login shell.
func reachesEnd(lines [][]byte) bool {
	otherShell := regexp.MustCompile(`(^|[\s;&|])exec\s.*\b(bash|zsh|fish|nu|xonsh|elvish|ksh|tcsh|pwsh)\b`)
	handsOver := func(line []byte) bool { return otherShell.Match(code(line)) }
	continues := bytes.HasSuffix(code(lines[len(lines)-1]), []byte(`\`))
	return !continues && !slices.ContainsFunc(lines, handsOver)
}

func removeLine(r *Rewrite) {
	lines := splitLines(r.before)
	var previous []byte // the last line so far that is no comment
	for _, line := range lines {
		switch {
		case isOurLine(line):
			change := Change{Name: prefixName, Before: string(code(line))}
			if needsCommand(previous) {
				change.After = "true"
				r.after = append(r.after, bytes.Replace(line, code(line), []byte(change.After), 1)...)
			}
			r.Changes = append(r.Changes, change)
		case exportsPrefix(line):
			r.note(prefixName, "left alone: its line has been edited; remove it by hand")
			r.after = append(r.after, line...)
		default:
			r.after = append(r.after, line...)
		}
		if len(code(line)) > 0 {
			previous = code(line)
		}
	}
	if isOurLine(lines[len(lines)-1]) && r.record.made(madeLineFeed) {
		r.after = bytes.TrimSuffix(r.after, []byte("\n"))
	}
	r.deletes = len(r.after) == 0 && r.record.made(madeFile)
	r.dropFolder = r.record.made(madeFolder)
	r.record = newRecord()
}

// needsCommand reports whether a line opens a block or a condition. If the user has moved install's line
// there, the shell would refuse the file without it, or apply the condition to the next line.
func needsCommand(line []byte) bool {
	beforeComment, _, _ := strings.Cut(string(line), " #")
	words := strings.Fields(strings.NewReplacer(";", " ", "{", " {", "&&", " &&", "||", " ||").Replace(beforeComment))
	return len(words) > 0 && slices.Contains([]string{"then", "else", "do", "{", "(", "&&", "||", `\`}, words[len(words)-1])
}
