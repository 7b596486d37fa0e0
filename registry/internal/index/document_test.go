package index

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestStandardMembersLeavesOutInventedOnes(t *testing.T) {
	members := StandardMembers(gjson.Parse(`{"invented":1,"\u0074ype":"first","type":"second","data":{"url":"inner"}}`))
	if len(members) != 2 || members[TypeKey].Str != "first" || members["data"].Raw != `{"url":"inner"}` {
		t.Errorf("the members are %v", members)
	}
	for _, field := range textFields {
		if len(StandardMembers(gjson.Parse(`{"`+field.member+`":"text"}`))) != 1 {
			t.Errorf("%s is left out, so its words would not be indexed", field.member)
		}
	}
}
