module github.com/callfold/callfold/tools

go 1.26.0
