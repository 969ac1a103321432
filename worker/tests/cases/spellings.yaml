# Other forms of the kinds in leaks.yaml. All values are made up.
apiVersion: v1
kind: ConfigMap
metadata: {name: names}
data: {w: "José Núñez\nJürgen Groß\nMara\nMara Lind\nC++\n王芳\n"}
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: labelled}
spec:
  rules:
    - {name: field, fields: [$..password, $..first_name, $..cookie, $..密码, $.user.email], action: {replace: "#"}}
    - {name: note, fields: [$..note], detect: [Email], action: {replace: "@"}}
  tests:
    - name: pairs as logs and settings write them
      input: '["level=info password=a b level=x","PASSWORD = s3 cr3t; user = m","db.password=x)y","[password] => s3\n[a] => 1","{User:m Password:s3 Age:3}","First Name: Mara Lind, age: 3","用户密码：s3cr3t"]'
      output: '["level=info password=# level=x","PASSWORD = #; user = m","db.password=#","[password] => #\n[a] => 1","{User:m Password:# Age:3}","First Name: #, age: 3","用户密码：#"]'
    - name: quoted values
      input: '["password=\"a \\\"b\\\", c=d\" e=1","password=''it''''s'' x","password=\"never closed, a=1","m=\"log password=s3\" a=1","x ''password'' => ''s3''"]'
      output: '["password=\"#\" e=1","password=''#'' x","password=\"#","m=\"log password=#\" a=1","x ''password'' => ''#''"]'
    - name: in a URL, in a URL in a URL, and in HTML
      input: '["GET /in?u=m&password=s%263&go HTTP/1.1","/in?next=%2Fa%3Fpassword%3Ds3%26b%3D1&c=2","u=m&amp;password=s3&amp;a=1","user%5Bpassword%5D=s3&a=1"]'
      output: '["GET /in?u=m&password=#&go HTTP/1.1","/in?next=%2Fa%3Fpassword%3D#%26b%3D1&c=2","u=m&amp;password=#&amp;a=1","user%5Bpassword%5D=#&a=1"]'
    - name: a header, a command and a block
      input: '["Cookie: a=1; b=2\r\nHost: x","mysql --password s3 --user m --first-name=Mara","password: |\n  a\n  b\nc: 1","password={a=1, b=2}, c=3"]'
      output: '["Cookie: #\r\nHost: x","mysql --password # --user m --first-name=#","password: |\n  #\nc: 1","password=#, c=3"]'
    - name: other names, and empty values
      input: '["db_password_length=8 passwords=2 X-Password-Age: 3","password=&a=1","password= a=1","password::new()","the password was wrong"]'
      output: '["db_password_length=8 passwords=2 X-Password-Age: 3","password=&a=1","password= a=1","password::new()","the password was wrong"]'
    - name: XML
      input: '["<w:Password t=\"x\"><![CDATA[a</w:Password>]]></w:Password>","<a password=''s3'' b=''1''/>","<password value=\"s3\"/>","&lt;FirstName&gt;Mara&lt;/FirstName&gt;","<password><password>a</password>b</password>c","<a><password>cut of"]'
      output: '["<w:Password t=\"x\"><![CDATA[#]]></w:Password>","<a password=''#'' b=''1''/>","<password value=\"#\"/>","&lt;FirstName&gt;#&lt;/FirstName&gt;","<password>#</password>c","<a><password>#"]'
    - name: a rule that searches takes only what it finds in the labelled value
      input: '["<note>to li@example.com <password>s3</password></note> wu@example.com"]'
      output: '["<note>to @ <password>#</password></note> wu@example.com"]'
    - name: JSON that is cut off, escaped or in a URL
      input: '["\"password\" : \"s3","a\\\",\\\"firstName\\\":\\\"Mara","b=%7B%22password%22%3A%22s3%22%7D"]'
      output: '["#","#","#"]'
    - name: broken JSON in any notation
      input: '["{\"\"password\"\":\"\"s3\"\"}","[[\"password\",\"s3\"]","{password:\n\"s3\"}","{:password \"s3\"}","{\"db_password\":\"s3\""]'
      output: '["#","#","#","#","#"]'
    - name: a property, an arrow and a list
      input: '["java -Dpassword=s3 -Da=1","Map(password -> s3, a -> 1)","password:\n- s3\na: 1"]'
      output: '["java -Dpassword=# -Da=1","Map(password -> #, a -> 1)","password:\n#\na: 1"]'
    - name: an object that is not at the start of its path
      format: Text
      input: 'a"},"user":{"email":"li@example.com"}} and user={"email":"wu"} but {"email":"ok"}'
      output: 'a"},"user":{"email":"#"}} and user={"email":"#"} but {"email":"ok"}'
    - name: flat keys
      input: '{"user[email]":1,"USER.Email":2,"a.0.password":3,"user":{"email.home":4},"user.name":5,"email":6}'
      output: '{"user[email]":"#","USER.Email":"#","a.0.password":"#","user":{"email.home":"#"},"user.name":5,"email":6}'
    - name: spellings of a name
      input: '{"FIRST-NAME":1,"First Name":2,"firstname":3,"_first_name":4}'
      output: '{"FIRST-NAME":"#","First Name":"#","firstname":"#","_first_name":4}'
    - name: columns
      format: Csv
      input: "firstName , \"user.email\" ,n\nMara, \"a,b\" ,1"
      output: "firstName , \"user.email\" ,n\n#, \"#\" ,1"
    - name: a path through base64, and a JWT's claims
      input: '{"user":"eyJlbWFpbCI6ImxpQGV4YW1wbGUuY29tIn0=","t":"Bearer eyJhbGciOiJub25lIn0.eyJmaXJzdE5hbWUiOiJNYXJhIn0.c2ln"}'
      output: '{"user":"eyJlbWFpbCI6IiMifQ==","t":"Bearer eyJhbGciOiJub25lIn0.eyJmaXJzdE5hbWUiOiIjIn0.c2ln"}'
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: flat-path}
spec:
  rules:
    - {name: field, fields: ["$['user.email']"], action: {replace: "#"}}
  tests:
    - name: it also covers the nested field
      input: '{"user":{"email":1,"id":2},"user.email":3}'
      output: '{"user":{"email":"#","id":2},"user.email":"#"}'
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: every-column}
spec:
  rules:
    - {name: all, fields: [$.*], action: {replace: "#"}}
  tests:
    - name: a first row of values
      format: Csv
      input: "Mara,Lind,Oslo\nLi,Wei,Bergen"
      invalid: true
    - name: a header
      format: Csv
      input: "First name,last_name,Hobby\nLi,Wei,Go"
      output: "First name,last_name,Hobby\n#,#,#"
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: found}
spec:
  rules:
    - {name: find, detect: [ChinaResidentId, ChinaMobile, PaymentCard, Iban, Email, UsSsn, IpAddress, Phone], action: {replace: "#"}}
  tests:
    - name: escapes of other kinds
      input: '["li&#x40;example&period;com","li&amp;amp;#64;example.com","li\\x40example.com","\\xe5\\x8f\\xb713912345678","\\345\\217\\26713912345678","%u53f713912345678","%BA%C513912345678","&#21495;13912345678","li%25252525252540example.com","li\\\\u0040example.com"]'
      output: '["#","#","#","\\xe5\\x8f\\xb7#","\\345\\217\\267#","%u53f7#","%BA%C5#","&#21495;#","#","#"]'
    - name: what only looks like an escape
      input: '["50%13912345678","50%2513912345678","C:\\tli@example.com"]'
      output: '["50%#","50%25#","C:\\t#"]'
    - name: base64 in a path, in a URL, twice over, without padding, and short
      input: '["/u/bGlAZXhhbXBsZS5jb20=/x","?d=dG8gbGlAZXhhbXBsZS5jb20%3D&a=1","YkdsQVpYaGhiWEJzWlM1amIyMD0=","id_bGlAZXhhbXBsZS5jb20 x","YUBiLmNv","MTM5MTIzNDU2Nzg="]'
      output: '["/u/Iw==/x","?d=dG8gIw%3D%3D&a=1","SXc9PQ==","id_Iw x","Iw==","Iw=="]'
    - name: base64 that is wrapped inside the value
      input: '["eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4IGxpQGV4\r\nYW1wbGUuY29t\r\n--end"]'
      output: '["eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4eHh4ICM=\r\n--end"]'
    - name: encoded text without a match stays as it is
      input: '["bm90aGluZyB0byBoaWRlIGhlcmU=","6e6f7468696e6720746f2068696465"]'
      output: '["bm90aGluZyB0byBoaWRlIGhlcmU=","6e6f7468696e6720746f2068696465"]'
    - name: hex in capitals, with separators, with a prefix, and of digits alone
      input: '["6C69406578616D706C652E636F6D","x 6c 69 40 65 78 61 6d 70 6c 65 2e 63 6f 6d y","0x6c69406578616d706c652e636f6d","\\x35353535353535353535353534343434","3133393132333435363738"]'
      output: '["#","x # y","0x#","\\x#","#"]'
    - name: points of prose
      input: '["see 2.5555555555554444 and 3.123-45-6709","call 13912345678.2 more","1.13812345678.2.13912345678","r=1.13812345678",1.13812345678]'
      output: '["see 2.# and 3.#","call #.2 more","1.#.2.#","r=1.13812345678",1.13812345678]'
    - name: floats
      input: '{"a":5.555555555554444e+15,"ssn":123456709.0,"tel":2.025550143E9,"m":"phone 2.025550143e9","b":1.7e10}'
      output: '{"a":"#","ssn":"#.0","tel":"#","m":"phone #","b":1.7e10}'
    - name: rare separators and line breaks
      input: '["5555\t5555\t5555\t4444","a 5555 5555\r\n5555 4444 b","a 5555-5555-5555-\n> 4444","a 139.1234.5678","a 202-555-\n0143","GB82 WEST 1234\n5698 7654 32","a 110105/19491231/002X","a 123/45/6709"]'
      output: '["#","a # b","a #","a #","a #","#","a #","a #"]'
    - name: values on two lines stay two
      input: '["5555 5555 5555 4444\n4012 8888 8888 1881","tel 2025550143\n12 items"]'
      output: '["#\n#","tel #\n12 items"]'
    - name: addresses with a port or in a name
      input: '["ec2-203-0-113-7.compute.example.com","ip-10-0-0-7","Db/203.0.113.7 down","2001:db8::1.443","log-24-11-12-13.txt","1.2.3.4.5"]'
      output: '["ec2-#.compute.example.com","ip-#","Db/# down","#.443","log-24-11-12-13.txt","1.2.3.4.5"]'
    - name: short international numbers, if their country has them
      input: '["+4532123456","+4740612345","+3546111234","+376312345","+1234567"]'
      output: '["#","#","#","#","+1234567"]'
    - name: cues
      input: '{"a":"Tél. 61234567 ou 61234568 / 61234569","b":"ssns 123456709; 123456708","phone":{"home":"2025550143","id":12345678},"SSN_primary":123456709,"c":"mobile_work=2025550143","Telefonnummer":"61234567","聯絡電話一":"23456789","call_count":12345678}'
      output: '{"a":"Tél. # ou # / #","b":"ssns #; #","phone":{"home":"#","id":12345678},"SSN_primary":"#","c":"mobile_work=#","Telefonnummer":"#","聯絡電話一":"#","call_count":12345678}'
    - name: domains
      input: '["邮箱：张三@例子.中国请回复","li@corp.internal","li@example.con","icon@3x.webp getty@tty1.service react@18.2.0-rc.canary","li@example.com.png"]'
      output: '["邮箱：#请回复","#","#","icon@3x.webp getty@tty1.service react@18.2.0-rc.canary","#"]'
    - name: an address after a domain's backslash, in a file's name, and before a zero byte
      input: '["CORP\\bob@example.org","CORP\\123456@example.org","mara@example.org_1.jpg","mara@corp.local.json","aGVsbG8gbWFyYUBleGFtcGxlLm9yZwA="]'
      output: '["CORP\\#","CORP\\#","#","#","aGVsbG8gIwA="]'
    - name: a word with other meanings is a cue only beside the right ones
      input: '{"mobile":{"downloads":1250000,"home":61234567},"mobile_users":3400000,"cell_2_work":61234567}'
      output: '{"mobile":{"downloads":1250000,"home":"#"},"mobile_users":3400000,"cell_2_work":"#"}'
    - name: a card of no known issuer needs its cue, and a dash alone hides no card
      input: '{"a":"9555501234567896","bankCard":"9555501234567896","b":"ref -5555555555554444","c":"no -6200001234567890128"}'
      output: '{"a":"9555501234567896","bankCard":"#","b":"ref -#","c":"no -#"}'
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: listed}
spec:
  rules:
    - {name: words, dictionary: {configMap: {name: names, key: w}}, action: {replace: "#"}}
  tests:
    - name: accents, joiners and encodings
      input: '["JOSE NUNEZ","Jose\u0301 Nu\u0301n\u0303ez!","Jos%C3%A9%20N%C3%BA%C3%B1ez","Jos&eacute; N&uacute;&ntilde;ez","Juergen Gross","Mára","mara_lind.pdf","Mara.Lind","王 芳","TWFyYSBMaW5k","C, C++"]'
      output: '["#","#!","#","#","#","#","#.pdf","#","#","Iw==","C, #"]'
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: kept-parts}
spec:
  rules:
    - {name: ends, fields: [$.p], action: {partial: {keepFirst: 1, keepLast: 1}}}
    - {name: groups, fields: [$.g], regex: '(\d{3})-?\d*(\d{4})', action: {replace: "$1*$2"}}
    - {name: member, regex: '("pw": ?")[^"]*(")', action: {replace: "$1#$2"}}
    - {name: network, fields: [$.ip], action: {generalize: {network: {}}}}
    - {name: month, fields: [$.day], action: {generalize: {date: Month}}}
  tests:
    - name: symbols are hidden, but not an address's
      input: '{"p":["#a$b%c!","!!!","li.wei@example.com","+1 (202) 555-0143"]}'
      output: '{"p":["#*****!","***","l*.***@*******.**m","+1 (***) ***-***3"]}'
    - name: groups that leave out only a separator, and a match through escapes
      input: '{"g":["555-0143","2025550143","202%3555%30143"]}'
      output: '{"g":["[REDACTED]","202*0143","202*%30143"]}'
    - name: a member with quotes and backslashes in it
      format: Text
      input: 'got {"pw":"a\\\"b\\","n":"c"}'
      output: 'got {"pw":"#","n":"c"}'
    - name: addresses and dates as programs print them
      input: '{"ip":["[2001:db8::1]:443","db/203.0.113.7:5432"],"day":["July 21st, 1985","Sun Jul 21 10:00:00 UTC 1985","21-JUL-1985","31 Feb 1985"]}'
      output: '{"ip":["2001:db8::/48","203.0.113.0/24"],"day":["1985-07","1985-07","1985-07","[REDACTED]"]}'
