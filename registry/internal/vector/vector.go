// Package vector stores embeddings in one byte for each dimension, and compares them quickly.
package vector

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// A dimension is rounded to a whole number from -63 to 63, and stored with 64 added
// so that it is positive. The rounding changes a cosine by about 0.001.
const (
	maxValue = 63
	offset   = 64
)

// Vector is an embedding of length 1. The zero Vector stands for no embedding.
type Vector struct {
	// words holds eight dimensions in each item. The last is padded with offset.
	words []uint64
	// scale turns the whole numbers back into the embedding's values.
	scale float32
	// sum is the sum of all bytes in words.
	sum int32
}

// New rounds an embedding of any length. If all its values are zero, it is similar to nothing.
func New(values []float32) Vector {
	var largest float64
	for _, value := range values {
		largest = max(largest, math.Abs(float64(value)))
	}
	rounded := slices.Repeat([]byte{offset}, (len(values)+7)/8*8)
	if largest > 0 {
		for i, value := range values {
			rounded[i] = byte(math.Round(float64(value)/largest*maxValue) + offset)
		}
	}
	return fromBytes(rounded)
}

func fromBytes(rounded []byte) Vector {
	v := Vector{words: make([]uint64, len(rounded)/8)}
	for i := range v.words {
		v.words[i] = binary.LittleEndian.Uint64(rounded[8*i:])
	}
	var squares float64
	for _, b := range rounded {
		v.sum += int32(b)
		squares += (float64(b) - offset) * (float64(b) - offset)
	}
	if squares > 0 {
		v.scale = float32(1 / math.Sqrt(squares))
	}
	return v
}

// Parse reads what Bytes has returned.
func Parse(rounded []byte) (Vector, error) {
	if len(rounded) == 0 || len(rounded)%8 != 0 || slices.Max(rounded) > offset+maxValue {
		return Vector{}, errors.New("the bytes are not a vector")
	}
	return fromBytes(rounded), nil
}

// Bytes returns the dimensions as they are stored, padded to a multiple of eight.
func (v Vector) Bytes() []byte {
	rounded := make([]byte, 0, 8*len(v.words))
	for _, word := range v.words {
		rounded = binary.LittleEndian.AppendUint64(rounded, word)
	}
	return rounded
}

// IsZero reports whether v stands for no embedding.
func (v Vector) IsZero() bool { return v.words == nil }

// Query is a Vector that is prepared for comparison with many others.
type Query struct {
	// words holds the even and the odd bytes of each of the Vector's words, in 16 bits
	// each and in reverse order.
	words []struct{ even, odd uint64 }
	scale float32
	// correction is the part of the offsets' effect on a dot product that depends on the query alone.
	correction int64
	signs      querySigns
}

// evenBytes selects every second byte of a word.
const evenBytes = 0x00ff_00ff_00ff_00ff

// Query prepares v for comparisons.
func (v Vector) Query() *Query {
	reverse := func(w uint64) uint64 { return w<<48 | w>>16&0xffff<<32 | w>>32&0xffff<<16 | w>>48 }
	q := &Query{words: make([]struct{ even, odd uint64 }, len(v.words)), scale: v.scale, signs: v.querySigns()}
	for i, word := range v.words {
		q.words[i].even, q.words[i].odd = reverse(word&evenBytes), reverse(word>>8&evenBytes)
	}
	q.correction = offset*int64(v.sum) - offset*offset*8*int64(len(v.words))
	return q
}

// Cosine returns the cosine of the angle between q and v, or 0 if their dimensions differ.
//
// One multiplication does the work of four. If one word holds a, b, c, d in 16 bits
// each and another holds z, y, x, w, then the top 16 bits of their product are
// aw + bx + cy + dz. That sum cannot overflow, because each value is below 128.
func (q *Query) Cosine(v Vector) float32 {
	words := q.words
	if len(v.words) != len(words) {
		return 0
	}
	var sum uint64
	for i, word := range v.words {
		sum += (word&evenBytes*words[i].even)>>48 + (word>>8&evenBytes*words[i].odd)>>48
	}
	dot := int64(sum) - offset*int64(v.sum) - q.correction
	return float32(dot) * q.scale * v.scale
}
