package vector

import (
	"math"
	"math/bits"
	"slices"
)

// Set holds vectors of one length, and finds those that may be close to a query. It does so by
// the signs of their values, which take an eighth of the bytes. A Set never changes.
//
// The signs say little unless the values are spread around zero, so the mean of the model's
// vectors must have been subtracted.
type Set struct {
	vectors []Vector
	// signs has the same number of words for each vector, with a bit set for each positive value.
	signs []uint64
}

// NewSet keeps vectors, of which some may be zero.
func NewSet(vectors []Vector) Set {
	width := 0
	for _, v := range vectors {
		width = max(width, v.signWords())
	}
	s := Set{vectors, make([]uint64, width*len(vectors))}
	for i, v := range vectors {
		v.putSigns(s.signs[i*width:])
	}
	return s
}

func (v Vector) signWords() int { return (len(v.words) + 7) / 8 }

func (v Vector) putSigns(signs []uint64) {
	for i, word := range v.words {
		for j := range 8 {
			// Adding maxValue carries into the top bit of a byte that is above offset.
			signs[i/8] |= (word>>(8*j)&0xff + maxValue) >> 7 << (i%8*8 + j)
		}
	}
}

// At returns the vector at a position, or the zero Vector.
func (s *Set) At(i int) Vector {
	if i >= len(s.vectors) {
		return Vector{}
	}
	return s.vectors[i]
}

// Count returns the number of vectors that are not zero.
func (s *Set) Count() (n int) {
	for _, v := range s.vectors {
		if !v.IsZero() {
			n++
		}
	}
	return n
}

// Next returns the first position from i on whose cosine with q may be as high as least, or -1.
func (s *Set) Next(q *Query, i int, least float32) int {
	own := q.signs.words
	if len(s.signs) != len(own)*len(s.vectors) {
		return -1
	}
	allowed := int((1 - least + q.signs.margin) * q.signs.halfCount)
	for ; i < len(s.vectors); i++ {
		differing := 0
		for j, word := range s.signs[i*len(own):][:len(own)] {
			differing += bits.OnesCount64((word ^ own[j].signs) & own[j].counted)
		}
		if differing <= allowed {
			return i
		}
	}
	return -1
}

// querySigns estimates a cosine from the larger half of a query's values. Among those, the share
// of signs that agree, less the share that differ, is about the cosine.
type querySigns struct {
	words []struct{ signs, counted uint64 }
	// halfCount is half the number of values that are counted.
	halfCount float32
	// margin is how far an estimate may be too low.
	margin float32
}

// marginDeviations is the margin in standard deviations of an estimate's error. One of those
// is about 1/√dimensions.
const marginDeviations = 2

func (v Vector) querySigns() querySigns {
	var sizes []int
	for _, b := range v.Bytes() {
		sizes = append(sizes, max(int(b)-offset, offset-int(b)))
	}
	if len(sizes) == 0 {
		return querySigns{}
	}
	signs := make([]uint64, v.signWords())
	v.putSigns(signs)
	q := querySigns{words: make([]struct{ signs, counted uint64 }, len(signs))}
	median := max(slices.Sorted(slices.Values(sizes))[len(sizes)/2], 1)
	for i, size := range sizes {
		if size >= median {
			q.words[i/64].signs = signs[i/64]
			q.words[i/64].counted |= 1 << (i % 64)
			q.halfCount += 0.5
		}
	}
	q.margin = float32(marginDeviations / math.Sqrt(float64(len(sizes))))
	return q
}
