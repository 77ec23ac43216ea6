package proc

import "errors"

func holdingsOf([]int) (Holdings, error) { return Holdings{}, errors.ErrUnsupported }
