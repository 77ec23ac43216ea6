// Package packaging checks what a release carries, and the npm packages as a user gets them: packed, installed and run.
package packaging
