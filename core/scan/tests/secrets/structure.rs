//! Values that are known by their syntax, their table, their tree or their file, under any view.

use callward_scan::secret::Context;

use super::*;

/// As `check`, for text that was read from the file at `path`.
#[track_caller]
fn check_file(path: &str, cases: &[&str]) {
    for case in cases {
        let expected = fill(case);
        let mut text = expected.replace(['«', '»'], "");
        let context = Context { document: Some(path), ..Context::default() };
        for finding in Vec::from_iter(scanner().scan_in(&text, context)).iter().rev() {
            text.insert(finding.end, '»');
            text.insert(finding.start, '«');
        }
        assert_eq!(text, expected, "{path}");
    }
}

#[test]
fn a_literal_under_a_telling_name_is_a_secret() {
    check(
        &scanner(),
        &[
            "password: «Zq8vT3mK(9xLw2Rb7»",
            "password: «xkqvbmztwprndhgl»",
            "password = «river-horse-battery-maple»",
            "SECRET_KEY = '«$k2(w!x8f_p=q7@vz#m4)r9^t+b6&n1-c5*d3%h0jy8e!s2a»'",
            "DB_PASSWORD=\"«Grüße aus Köln»\"",
            "Server=db;Pwd={«{alnum:8};{alnum:8}»};Encrypt=yes",
            "Pwd=«{{alnum:8};{alnum:8}}»",
            "password: '«{alnum:8}''{alnum:8}»'",
            "export PASSWORD='«{alnum:8}'\"'\"'{alnum:8}»' # shell",
            "PGPASSWORD=«{alnum:16}» psql -h db",
            "password: &shared «{alnum:16}»",
            "<password>«a b&amp;c {alnum:8}»</password>",
            "{'password': '«{alnum:8}\",{alnum:8}»', 'user': 'ann'}",
            "snmp-server community «{alnum:12}» RO",
            "BUNDLE_GEMS__ACME__COM: \"«deploy:hunter22»\"",
            "export BUNDLE_GEMS__ACME__COM=«cafebabe:deadbeef» # CI",
            "BUNDLE_MIRROR__GEMS__ACME__COM: gems.test",
            "ann,«pbkdf2_sha256$600000${alnum:22}${alnum:43}=»,1",
        ],
    );
}

#[test]
fn a_files_name_tells_data_from_code() {
    check_file("app/config.yml", &["password: «Wintergarden»", "password: ${DB_PASSWORD}"]);
    check_file(
        "app/models.py",
        &["password: Wintergarden", "password = \"«Wintergarden»\"", "pwd = a8Fk2x9Lq"],
    );
    check_file("locales/fi.json", &["{\"password\": \"Tunnussana\"}"]);
    check_file(
        "/home/ann/.pgpass",
        &["# host:port:db:user:password\ndb:5432:*:ann:«a\\:b{alnum:8}»\n"],
    );
    check_file(
        "secrets/db_password.txt",
        &["«{alnum:6}( x{alnum:6}»\n", "     1\t«river-horse-maple»\n"],
    );
    check_file("/run/secrets/stripe", &["«{alnum:24}»"]);
    check_file("secrets/db_password.txt", &["Successfully wrote to secrets/db_password.txt"]);
    check_file("src/auth", &["[FILE] index.js\n[FILE] login.js"]);
}

#[test]
fn a_header_names_its_column() {
    check(
        &scanner(),
        &[
            "\u{feff}Access key ID,Secret access key\r\n«AKIA{base32:16}»,«{base64:40}»\r\n",
            "name,url,username,password,note\nx,https://a.org,ann,\"«a,\"\"b{alnum:8}»\",hi\ny,,bob,«hunter22»,\n",
            " id | password | role\n----+----------+-----\n  1 | «ab|{alnum:8}» | admin\n(1 row)\n",
            "+----+----------+\n| id | password |\n+----+----------+\n|  1 | «hunter22» |\n+----+----------+",
            "| User | API key |\n|---|---|\n| ann | `«{alnum:20}»` |\n| bob | none |",
            "id  password    role\n--  ----------  -----\n1   «open sesame»  admin\n",
            "-[ RECORD 1 ]--\nname     | ann\npassword | «{alnum:14}»\nrole     | admin",
            "key,kind,value\nregion,plain,eu-west-1\ndb_password,plain,«hunter22»\n",
            r#"{"columns":["id","password"],"rows":[[1,"«hunter22»"],[2,"«letmein»"]]}"#,
            r#"[["user","password"],["ann","«hunter22»"]]"#,
            r#"{"csv":"user,password\nann,«hunter22»\n"}"#,
            "INSERT INTO users (name, password) VALUES ('ann', '«it''s9me»'), ('bob', '«hunter22»');",
            "COPY public.users (id, password) FROM stdin;\n1\t«hunter22»\n\\.\n",
            "id,card\n4111111111111111,«5555555555554444»\n",
            "def connect(\n    user, password,\n    host, database,\n):",
        ],
    );
}

#[test]
fn a_tree_names_its_values() {
    check(
        &scanner(),
        &[
            r#"{"Name":"/prod/db/password","Type":"SecureString","Value":"«hunter22»"}"#,
            r#"{"Name":"/prod/db/login","Type":"SecureString","Value":"«hunter22»"}"#,
            r#"{"name":"DB_PASSWORD","kind":"plain","value":"«hunter22»"}"#,
            r#"[{"value":"«hunter22»","name":"DB_PASSWORD"},{"value":"postgres","name":"DB_USER"}]"#,
            r#"{"db_password":{"type":"string","value":"«hunter22»"},"host":{"value":"db.local"}}"#,
            r#"{"login":{"sensitive":true,"value":"«hunter22»"}}"#,
            "env:\n- value: «hunter22»\n  name: DB_PASSWORD\n- value: postgres\n  name: DB_USER\n",
            "variable \"db_password\" {\n  type = string\n  default = \"«hunter22»\"\n}",
            "apiVersion: v1\ndata:\n  login: «YWRtaW4=»\nkind: Secret\nmetadata:\n  name: database\n",
            "kind: ConfigMap\ndata:\n  login: YWRtaW4=\n---\nkind: Secret\ndata:\n  x: «YWRtaW4=»\n",
            "\"args\": [\n  \"--api-key\",\n  \"«{alnum:12}»\",\n  \"--verbose\"\n]",
            "args:\n  - --password\n  - «hunter22»\n",
            "<input type=\"password\" id=\"p\" value=\"«hunter22»\">",
            "- textbox \"Password\" [active] [ref=e12]: «{alnum:6}( {alnum:6}»\n- button \"Sign in\"",
            "uid=1_5 textbox \"Password\" value=\"«hunter22»\"",
            "await page.getByRole('textbox', { name: 'Password' }).fill('«hunter22»');",
        ],
    );
}

#[test]
fn a_view_hides_nothing() {
    check(
        &scanner(),
        &[
            "DB_\u{1b}[01;31m\u{1b}[KPASSWORD\u{1b}[m\u{1b}[K=«a(b {alnum:8}»\n",
            "\u{1b}[1m«gh\u{1b}[0mp_{alnum:36}»",
            "config/db.yml:3:  password: «a(b {alnum:8}»",
            "@@ -1,2 +1,2 @@\n user,password\n-ann,«hunter22»\n+ann,«hunter23»\n",
            "     1\tuser,password\n     2\tann,«hunter22»\n",
            "db-1  | password = «a(b {alnum:8}»",
        ],
    );
    let token = fill("ghp_{alnum:36}");
    let wide = |text: &str| String::from_iter(text.chars().flat_map(|c| [c, '\0']));
    let expected = format!("\u{fffd}\u{fffd}{}«{}»{}", wide("x "), wide(&token), wide("\r\n"));
    assert_eq!(marked(&scanner(), &expected.replace(['«', '»'], ""), None), expected);
}

#[test]
fn what_is_no_secret_is_left_alone() {
    check(
        &scanner(),
        &[
            "    tokens: TokenAtOffset<SyntaxToken>,",
            "prompt = \"{}'s password: \".format(user)",
            "const passwd = spawn('chpasswd', ['-c']);",
            "langfuse_secret: os.environ/LANGFUSE_PROJECT2_SECRET\nPWD=/Users/maciej",
            r#"{"pass":"通过","onPass":"next","clientKey":"客户端私钥"}"#,
            "docker login -u {user} -p {passwd}",
            r#"{"names":["BAD_USERNAME_PASSWORD","adduser"],"PWD":"/Users/maciej"}"#,
            "const ENCRYPTION_KEY = \"msal.cache.encryption\", password = `secret${i}`;",
            "setProviderApiKey(\"openrouter\")",
            "'password' => 'required|min:8',",
            r#"{"password": "Mot de passe", "new_password": "Neues Passwort", "db_password": "パスワード"}"#,
            "    password: The password of the user, if any.",
            "class Login:\n    user: str\n    password: SecretStr\n",
            "const LIMBS: [u64; 2] = [\n    4111111111111111,\n    5555555555554444,\n];",
        ],
    );
}

#[test]
fn only_a_value_beyond_doubt_is_sure() {
    for (text, is_sure) in [
        ("ghp_{alnum:36}", true),
        ("password: {alnum:16}", true),
        ("STRIPE_KEY={alnum:30}", true),
        ("fixture_key = \"{hex:32}\"", false),
        ("secret = \"0123456789abcdef{hex:16}\"", false),
    ] {
        assert_eq!(findings(&scanner(), &fill(text), None)[0].is_sure, is_sure, "{text}");
    }
}

#[test]
fn a_flood_of_secrets_is_masked_in_full_with_a_bounded_number_of_findings() {
    let text = format!("user,password\n{}", "a,x9k2\n".repeat(140_000));
    let findings = findings(&scanner(), &text, None);
    assert!(findings.len() < 132_000, "{}", findings.len());
    assert_eq!(findings.last().unwrap().end, text.len() - 1);
}

#[test]
fn names_in_markup_and_in_the_commands_of_other_systems() {
    check(
        &scanner(),
        &[
            "<table><thead><tr><th>User</th><th>Password</th></tr></thead>\n<tbody><tr><td>ann</td><td class=\"a\"><code>«sunshine»</code></td></tr>\n<tr><td>bo</td><td>«{alnum:12}»</td></tr></tbody></table><table><tr><td>a</td><td>sunshine</td></tr>",
            "<tr><td>API key</td><td>«{alnum:24}»</td></tr><tr><td>password</td><td>string</td></tr>",
            "<property><name>db.password</name><note>x</note><value>«sunshine»</value></property>",
            "<property><value>«sunshine»</value>\n<name>db.password</name></property>",
            "<a><value>sunshine</value></a><a><name>db.password</name></a><a><value>moonlight</value></a>",
            "Environment=\"DB_PASSWORD=«{alnum:6} {alnum:6}»\"",
            "docker run -e 'DB_PASSWORD=«{alnum:6} {alnum:6}»' db",
            "$p = ConvertTo-SecureString -AsPlainText -String \"«{alnum:12}!»\" -Force",
            "$p = ConvertTo-SecureString \"$env:PASSWORD\" -AsPlainText",
            "username ann password 7 «08{HEX:14}»\nenable secret 9 «$9${alnum:14}${alnum:43}»",
            "snmp-server host 10.0.0.1 traps version 2c «{alnum:10}» bgp",
        ],
    );
}

#[test]
fn an_snmp_community_is_a_password_and_other_communities_are_not() {
    for case in [
        "rocommunity «{alnum:12}»",
        "sysLocation attic\nrwcommunity6 «sunshine» ::1\nrocommunity public default",
        "snmpd.conf:7:trapcommunity «{alnum:12}»",
        r#"{"file":"agentAddress udp:161\nrocommunity «{alnum:12}»\n"}"#,
        "SNMP_COMMUNITY=«{alnum:12}»",
        r#"{"snmpCommunity": "«sunshine»"}"#,
        "snmp_community: \"{{ vault_community }}\"\nsnmp_community: required",
        "snmp_community=dict(type='str'),\nrocommunity = params.read_only",
        "The rocommunity directive grants access.",
        "community: gardeners\nOur community welcomes you. Immunity: natural",
    ] {
        check(&scanner(), &[case]);
    }
}

#[test]
fn every_mark_of_a_secret_counts_inside_a_text() {
    let types =
        ["CONCEALED", "SecureString", "password", "secret"].map(|it| ("type", format!("\"{it}\"")));
    let flags =
        ["sensitive", "secret", "isSecret", "is_secret", "secured"].map(|it| (it, "true".into()));
    for (key, mark) in types.into_iter().chain(flags) {
        let json = format!(r#"{{"label":"door","{key}":{mark},"value":"«hunter22»"}}"#);
        let reversed = format!("{{\n  \"value\": \"«hunter22»\",\n  \"{key}\": {mark}\n}}");
        let yaml = format!("- label: door\n  {key}: {mark}\n  value: «hunter22»\n");
        check(&scanner(), &[&json, &reversed, &yaml]);
    }
    check(
        &scanner(),
        &[r#"{"secret":false,"value":"hunter22"}"#, "door: concealed\nvalue: hunter22"],
    );
}

#[test]
fn a_sentence_in_a_variable_is_a_passphrase_unless_it_asks_for_one() {
    check(
        &scanner(),
        &[
            "SSH_PASSPHRASE=\"«the cat sat on my mat»\"",
            "DB_PASSWORD=\"put your password in here\"",
            r#"{"password": "must not be too short"}"#,
        ],
    );
}

#[test]
fn each_numbered_excerpt_of_a_longer_text_is_read_without_its_numbers() {
    let excerpt = "7:- name: DB_PASSWORD\n8-  kind: plain\n\n9-  value: «{alnum:14}7»\n";
    let prose = "Some words\nthat stand\nbetween the\ntwo of\nthem.\n";
    check(&scanner(), &[&[prose, excerpt, prose, excerpt, prose].concat()]);
}

#[test]
fn each_side_of_a_diff_is_read_as_a_text_of_its_own() {
    check(
        &scanner(),
        &[
            "@@ -1,2 +1,2 @@\n password: >-\n-  «{alnum:18}»\n+  «{alnum:18}»\n port: 1\n",
            "@@ -1,2 +1,2 @@\n const apiKey =\n-  \"«{alnum:18}»\";\n+  \"«{alnum:18}»\";\n",
            "@@ -1,3 +1,3 @@\n <password>\n-  «{alnum:18}»\n+  «{alnum:18}»\n </password>\n",
            "@@ -1,2 +1,2 @@\n <name>db.password</name>\n-<value>«{alnum:18}»</value>\n+<value>«{alnum:18}»</value>\n",
            "@@ -4,2 +4,2 @@\n \t<key>APIKey</key>\n-\t<string>«{alnum:18}»</string>\n+\t<string>«{alnum:18}»</string>\n",
            "@@ -1,2 +1,2 @@\n - name: DB_PASSWORD\n-  value: «{alnum:18}»\n+  value: «{alnum:18}»\n",
            "@@ -1,2 +1,2 @@\n-user,password\n-ann,«{alnum:18}»\n+password,user\n+«{alnum:18}»,ann\n",
            "     4\t<key>APIKey</key>\n     5\t<string>«{alnum:18}»</string>\n",
            "7:client_secret: |\n8-  «{alnum:18}»\n",
        ],
    );
}

#[test]
fn a_diffs_header_names_a_file_that_is_a_secret() {
    check(
        &scanner(),
        &[
            "--- a/db_password.txt\n+++ b/db_password.txt\n@@ -1 +1 @@\n-«{alnum:18}»\n\\ No newline at end of file\n+«{alnum:18}»\n",
            "--- a/.pgpass\n+++ b/.pgpass\n@@ -1,2 +1,2 @@\n db:5432:a:ann:«{alnum:18}»\n-db:*:b:bob:«{alnum:18}»\n+db:*:b:bob:«{alnum:18}»\n",
            "--- a/secrets/stripe\n+++ /dev/null\n@@ -1 +0,0 @@\n-«{alnum:24}»\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n-{alnum:24}\n",
            "--- a/password.py\n+++ b/password.py\n@@ -1 +1 @@\n-import os\n+import sys\n",
        ],
    );
}

#[test]
fn a_table_goes_on_over_short_rows_and_gaps() {
    check(
        &scanner(),
        &[
            "name,url,username,password,note\na,https://a.example.com/,bob,«{alnum:18}»\nb,c,d,«sunshine»\n",
            "user,password\na,«{alnum:18}»\n\nc,«{alnum:18}»\n# old\r\n\r\nd,«{alnum:18}»\n",
            "# OIDs\nx509\tOID_X509_USER_PASSWORD\t2.5.4.35\n\nx509\tOID_X509_EXT_KEY_USAGE\t2.5.29.15\n",
            "user,password\na,«{alnum:18}»\n\nid,colour\n1,orange\n",
            "user,password\na,«{alnum:18}»\n\napi_key,owner\n«{alnum:18}»,ann\n",
        ],
    );
    check_file("users.csv", &["user;password\n\na;«sunshine»\n\nb;«moonlight»\n"]);
}

#[test]
fn a_value_may_stand_apart_from_its_name_or_among_others() {
    check(
        &scanner(),
        &[
            "password = '''\n«{alnum:18}»\n'''\n",
            "api_key = \"\"\"\r\n«{alnum:18}»\"\"\"\r\n",
            "SECRET_KEY = (\n    \"«{alnum:18}»\"\n)\n",
            "DB_PASSWORD = \\\n    \"«{alnum:18}»\"\n",
            "password = (\n    current_password\n)\n",
            "<string name=\"db_password\" translatable=\"false\">«{alnum:18}»</string>",
            "<input name=\"password\" type=\"password\">\n</form>",
            "API_KEYS=«{alnum:18}»,«{alnum:18}»,«{alnum:18}»\n",
            "api_keys:\n  - «{alnum:18}»\n  - «{alnum:18}»\nhosts:\n  - {alnum:18}\n",
            "apiKeys = [\"«{alnum:18}»\", \"«{alnum:18}»\"]",
            "{\"passwords\":{\"alice\":\"«{alnum:18}»\",\"id\":\"{alnum:18}\"}}",
            "secrets:\n  db_password:\n    file: ./db_password.txt\n  - registry-credentials\n",
        ],
    );
}

#[test]
fn signs_do_not_end_a_password_that_its_syntax_encloses() {
    check(
        &scanner(),
        &[
            "set \"DB_PASSWORD=«:6<2{alnum:6}!>S:n$5Zj»\"\r\n",
            "set \"DB_PASSWORD=«{alnum:12}»\" && set \"PORT=8080\"",
            "if defined CI SET \"DB_PASSWORD=«{alnum:8}\\\"<>x»\"\r\n",
            "RUN echo \"root:«{alnum:8}|:a»\" | chpasswd && echo app:«{alnum:12}» | sudo chpasswd\n",
            "RUN echo \"$USER:$PASSWORD\" | chpasswd\n",
            "docker run -e \"DB_PASSWORD=«={alnum:8}<a»\" app",
            "postgres://app:«5c#N>]w){alnum:10}»@db/shop",
            "DATABASE_URL=postgres://app:«<Q>{alnum:18}»@db:5432/a",
            "postgres://app:<your-password>@db/shop and <http://a.example:8080><ann@b.example>",
        ],
    );
}
